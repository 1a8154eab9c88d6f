import { request } from "node:https";
import { createSecureContext } from "node:tls";
import { type Clock, errorMessage, type Log, withTimeout } from "@nodeboot/daemon";
import type { Probe } from "../effects.ts";

const PROBE_TIMEOUT_MS = 2000;

/** Any HTTP reply counts, since `/healthz` exists only from kOps 1.36. Each probe is a new, direct connection. */
export function httpsProbe(clock: Clock, log: Log): Probe {
  // A probe sends nothing secret and believes nothing in the reply, so it checks no certificate and loads no roots.
  const tls = { rejectUnauthorized: false, secureContext: createSecureContext({ ca: [] }) };
  const ask = (host: string, port: number, signal: AbortSignal): Promise<void> =>
    new Promise((resolve, reject) => {
      request({ host, port, path: "/healthz", agent: false, signal, ...tls }, (reply) => {
        reply.destroy();
        resolve();
      })
        .on("error", reject)
        .end();
    });

  return async (address, port, parent) => {
    try {
      await withTimeout(clock, PROBE_TIMEOUT_MS, parent, (signal) => ask(address, port, signal));
      return true;
    } catch (error) {
      parent.throwIfAborted();
      log.debug(`${address} does not answer on port ${port}: ${errorMessage(error)}`);
      return false;
    }
  };
}
