import { spawn } from "node:child_process";
import { once } from "node:events";
import { DaemonError, type Runtime } from "@nodeboot/daemon";
import { ownUnitFile } from "../facts/os-release.ts";
import { feedWatchdog } from "../run/watchdog.ts";
import { expectedStateFile } from "../state/expected-state.ts";
import { SerialConsole } from "../status/console.ts";
import { recordHandOver } from "../status/files.ts";
import { recordRunEnd } from "../status/timings.ts";
import { childEnvironment } from "../system/exec.ts";
import type { Root } from "../system/root.ts";

// kOps's nodeup could do no better with these.
const KEPT = ["USAGE", "CONFIG_UNREADABLE", "VOLUME_IN_USE", "SETTING_REFUSED"];

/** Has kOps's own nodeup set the node up after a refusal, and resolves when it has. It throws any other error again. */
export function handOverIn(
  root: Root,
  confined: boolean,
  runtime: Runtime,
): (error: unknown, signal: AbortSignal) => Promise<void> {
  return async (error, signal) => {
    if (!(error instanceof DaemonError) || error.retryable || KEPT.includes(error.code)) throw error;
    // kOps's nodeup knows no --root, and would change the machine around it.
    if (confined) throw error.within("under --root there is no hand-over to kOps's nodeup");
    await handOver(error, root, { ...runtime, signal });
  };
}

async function handOver(reason: DaemonError, root: Root, runtime: Runtime): Promise<void> {
  const { log, notifier, env, clock, signal } = runtime;
  const [program, ...args] = await installedCommand(root);
  if (!program) {
    // User data may be waiting for this unit, so we must not wait for it. Its installer starts the unit again.
    throw new DaemonError(
      "HAND_OVER_PENDING",
      `${reason.message.trim()} (${reason.code}); kOps's nodeup takes over once user data has installed it`,
      {
        retryable: false,
        hint: "if that does not follow, read /var/log/cloud-init-output.log",
      },
    );
  }
  const message = `${reason.message.trim()} (${reason.code}); handing over to kOps's nodeup`;
  log.warn({ code: "HANDED_OVER", message });
  notifier.status(message);
  await recordHandOver(root, {
    phase: "joining",
    summary: message,
    handOverAt: clock.uptime(),
    handOverReason: reason.code,
  });
  const child = spawn(await root.locate(program), args, {
    env: childEnvironment(env),
    stdio: ["ignore", "inherit", "inherit"],
    signal,
  });
  const [status] = (await once(child, "exit").finally(feedWatchdog(clock, notifier))) as [number | null];
  if (status !== 0) {
    await recordHandOver(root, { phase: "failed", summary: message });
    throw new DaemonError("HAND_OVER_FAILED", `kOps's nodeup ended with ${status ?? "a signal"}`, {
      hint: "read its lines above",
    });
  }
  // Loaded late, to keep the agent small. The saved state no longer describes this machine.
  await (await import("../state/node-state.ts")).discardNodeState(root);
  const summary = `kOps's nodeup has set this node up, because of ${reason.code}`;
  log.info(summary);
  notifier.ready(summary);
  new SerialConsole({ root, log, clock }).say({ state: "handed-over" }, summary);
  await expectedStateFile.remove(root);
  await recordHandOver(root, { phase: "handed-over", summary });
  await recordRunEnd(root, { phase: "handed-over", tasks: [] }, clock);
}

/** kOps's installer writes its oneshot only after the download has been verified, and quotes nothing in it. */
async function installedCommand(root: Root): Promise<string[]> {
  const unit = (await root.readText(await ownUnitFile(root))) ?? "";
  return (/^Type=oneshot$/m.test(unit) && /^ExecStart=(.+)$/m.exec(unit)?.[1]?.trim().split(/\s+/)) || [];
}
