import { spawn } from "node:child_process";
import { once } from "node:events";
import { DaemonError, type Runtime } from "@nodeboot/daemon";
import { childEnvironment } from "../host/exec.ts";
import type { Order, Passes, Report } from "./passes.ts";

/**
 * Runs each pass in a new process of this program, so that the memory of a join goes back to the system and the
 * agent stays small. `command` starts this program, and `args` are the agent's own flags.
 */
export function childPasses(
  [program, ...command]: readonly [string, ...string[]],
  args: readonly string[],
  runtime: Runtime,
): Passes {
  const { env, notifier } = runtime;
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
    const stop = (): void => void (child.connected && child.disconnect());
    signal.addEventListener("abort", stop, { once: true });
    const ended = Promise.all([once(child, "exit"), once(child, "disconnect")]);
    const [[status, killer]] = (await ended.finally(() => signal.removeEventListener("abort", stop))) as [
      [number | null, string | null],
      unknown,
    ];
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
