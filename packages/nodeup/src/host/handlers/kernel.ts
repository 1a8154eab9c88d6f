import { classify } from "@nodeboot/daemon";
import type { ModuleTask } from "../../plan/task.ts";
import { commandFailure } from "../exec.ts";
import type { Outcome, SystemContext } from "./handler.ts";

/** At later boots systemd-sysctl loads the file by itself. */
export async function applySysctl({ exec, signal, triggered, log }: SystemContext): Promise<Outcome> {
  if (!triggered) return "unchanged";
  const argv = ["sysctl", "--system"] as const;
  const result = await exec(argv, { signal });
  if (result.status === null) throw commandFailure(argv, result);
  // sysctl has applied every other setting, the image's own included, and a retry would be refused the same way.
  if (result.status !== 0) {
    const { message } = commandFailure(argv, result);
    log.warn({ code: "SYSCTL_REFUSED", message, hint: "correct or remove that setting; the others were applied" });
  }
  return "changed";
}

export async function applyModule({ name }: ModuleTask, { exec, root, signal, log }: SystemContext): Promise<Outcome> {
  if (await root.exists(`/sys/module/${name}`)) return "unchanged";
  const argv = ["modprobe", name] as const;
  const failure = await exec(argv, { signal }).then(
    (result) => (result.status === 0 ? undefined : commandFailure(argv, result)),
    (error: unknown) => classify(error),
  );
  signal.throwIfAborted();
  if (!failure) return "changed";
  log.warn({ code: "MODULE_NOT_LOADED", message: failure.message, hint: "harmless if the kernel has it built in" });
  return "unchanged";
}
