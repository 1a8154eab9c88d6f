import { spawn } from "node:child_process";
import { once } from "node:events";
import { DaemonError, type Runtime } from "@nodeboot/daemon";
import { childEnvironment } from "../host/exec.ts";
import { feedWatchdog } from "./heartbeat.ts";
import type { Order, Passes, Report } from "./passes.ts";

/** A child that is told to stop lets a package transaction end first. */
const STOP_PATIENCE_MS = 10 * 60_000;

/**
 * Runs each pass in a new process of this program, so that the memory of a join goes back to the system and the
 * agent stays small. `command` starts this program, and `args` are the agent's own flags.
 */
export function childPasses(
  [program, ...command]: readonly [string, ...string[]],
  args: readonly string[],
  runtime: Runtime,
): Passes {
  const { env, notifier, clock } = runtime;
  const run = async (order: Order, signal: AbortSignal): Promise<never> => {
    signal.throwIfAborted();
    const child = spawn(program, [...command, `--agent-order=${JSON.stringify(order)}`, ...args], {
      env: childEnvironment(env),
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    let last: Report | undefined;
    child.on("message", (report: Report) => {
      if ("status" in report) notifier.status(report.status);
      else if ("alive" in report) notifier.alive();
      else last = report;
    });
    // The child takes the loss of its channel as the order to stop, so it also stops when the agent is killed.
    let stopFeeding = (): void => {};
    const stop = (): void => {
      if (child.connected) child.disconnect();
      stopFeeding = feedWatchdog(clock, notifier, STOP_PATIENCE_MS);
    };
    signal.addEventListener("abort", stop, { once: true });
    const ended = Promise.all([once(child, "exit"), once(child, "disconnect")]);
    const [[status, killer]] = (await ended.finally(() => {
      signal.removeEventListener("abort", stop);
      stopFeeding();
    })) as [[number | null, string | null], unknown];
    signal.throwIfAborted();
    if (last && "result" in last) return last.result as never;
    if (last && "failure" in last) throw new DaemonError(last.failure.code, last.failure.message, last.failure);
    throw new DaemonError("PASS_DIED", `the process for ${order.pass} ended with ${killer ?? `status ${status}`}`, {
      retryable: true,
      hint: "look for the out-of-memory killer in `journalctl -k`",
    });
  };
  return {
    converge: (argument, signal) => run({ pass: "converge", argument }, signal),
    completeHook: (argument, signal) => run({ pass: "completeHook", argument }, signal),
    findDrift: (argument, signal) => run({ pass: "findDrift", argument }, signal),
    renew: (argument, signal) => run({ pass: "renew", argument }, signal),
  };
}
