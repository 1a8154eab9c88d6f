import type { UnitTask } from "../../plan/task.ts";
import { Markers } from "../../state/markers.ts";
import { RUN_DIRECTORY } from "../../state/paths.ts";
import { isRunning } from "../systemd.ts";
import type { Outcome, SystemContext } from "./handler.ts";

export async function applyUnit(
  task: UnitTask,
  { systemd, root, signal, triggered, log }: SystemContext,
): Promise<Outcome> {
  const { name, enabled, running } = task;
  const state = await systemd.show(name, signal);
  const wanted = enabled === true || running === true;
  if (state.LoadState === "not-found" && !wanted) return "unchanged";

  const isEnabled = state.UnitFileState === "enabled";
  // Static, indirect and alias units have nothing to enable.
  const toggle = enabled
    ? !isEnabled && !/^(static|indirect|alias|generated)$/.test(state.UnitFileState) && "enable"
    : enabled === false && isEnabled && "disable";
  if (toggle) await systemd.run([toggle, "--no-reload", "--", name], signal);
  if (toggle || triggered || state.NeedDaemonReload === "yes" || state.LoadState === "not-found")
    await systemd.reload(signal);

  // systemd forgets an inactive unit that nothing refers to, so we remember too.
  const startedThisBoot = new Markers(root, `${RUN_DIRECTORY}/started.v1`);
  const hasRun = async (): Promise<boolean> =>
    Number(state.InactiveExitTimestampMonotonic) > 0 || startedThisBoot.has(name);
  let job: "start" | "restart" | "stop" | undefined;
  if (running === false) job = isRunning(state) ? "stop" : undefined;
  else if (triggered && (running || isRunning(state))) job = "restart";
  else if (running && !isRunning(state) && !(task.oncePerBoot && (await hasRun()))) job = "start";

  if (job) await systemd.queue(job, name, signal);
  if (job && task.oncePerBoot) await startedThisBoot.set(name);
  if (!toggle && !job) return "unchanged";
  log.info(`${name}: ${[toggle, job].filter(Boolean).join(" and ")}`);
  return "changed";
}
