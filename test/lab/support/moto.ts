import { spawn } from "node:child_process";
import { once } from "node:events";
import { until } from "@nodeboot/sandbox";
import type { Test } from "tap";
import { TOOLS } from "./tools.ts";

/** moto, an AWS that we did not write, on loopback until the test ends. */
export async function startMoto(t: Test, env: Record<string, string> = {}): Promise<string> {
  const moto = spawn(`${TOOLS}/bin/moto_server`, ["-H", "127.0.0.1", "-p", "0"], {
    stdio: ["ignore", "ignore", "pipe"],
    env: { ...process.env, ...env },
  });
  t.teardown(() => (moto.kill(), once(moto, "close")));
  let log = "";
  moto.stderr.on("data", (text) => (log += text));
  return until(() => /http:\/\/127\.0\.0\.1:\d+/.exec(log)?.[0], 60_000);
}
