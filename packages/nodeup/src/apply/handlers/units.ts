import type { TaskEdges, TaskId, UnitTask } from "@nodeboot/plan/core";
import { Markers } from "../../state/markers.ts";
import { STORED } from "../../state/stored-files.ts";
import type { Root } from "../../system/root.ts";
import { isRefusal, isRunning, Systemd } from "../../system/systemd.ts";
import { waitForNetwork } from "../wait-for-network.ts";
import type { CheckContext, Outcome, SystemContext } from "./handler.ts";

const NEEDED = /^(kubelet|containerd)\.service$|\.mount$/;

interface UnitSteps {
  readonly name: string;
  readonly toggle?: "enable" | "disable" | undefined;
  readonly job?: "start" | "restart" | "stop" | undefined;
  readonly reload?: boolean;
  /** Its last start has failed. */
  readonly failed?: boolean;
  readonly starting?: boolean;
  /** It should run, but somebody has masked it, and the node works without it. */
  readonly masked?: boolean;
}

type UnitContext = Pick<SystemContext, "systemd" | "root" | "signal" | "triggered" | "units">;

/** Whether a task writes or removes a unit's definition or one of its drop-ins. */
export function isUnitFile(id: TaskId): boolean {
  return id.includes("/systemd/system/");
}

/** systemd forgets an inactive unit that nothing refers to, so we remember too. */
function startedThisBoot(root: Root): Markers {
  return new Markers(root, STORED.startedUnits);
}

/** Hooks that systemd would not start. The start stays pending, even if an older definition has run. */
export function refusedThisBoot(root: Root): Markers {
  return new Markers(root, STORED.refusedUnits);
}

/** What would have to be done, for each unit that the task names. It only reads. */
async function stepsForUnits(task: UnitTask, context: UnitContext): Promise<UnitSteps[]> {
  const names = task.name.includes("*") ? await context.systemd.matching(task.name, context.signal) : [task.name];
  return Promise.all(names.map((name) => stepsForUnit({ ...task, name }, context)));
}

async function stepsForUnit(
  task: UnitTask & Partial<TaskEdges>,
  { systemd, units, root, signal, triggered }: UnitContext,
): Promise<UnitSteps> {
  const { name, enabled, running } = task;
  const state = await (units?.take(name, signal) ?? systemd.show(name, signal));
  const unknown = state.LoadState === "not-found";
  if (unknown && !enabled && !running) return { name };
  if (state.LoadState === "masked" && !task.optional && !NEEDED.test(name))
    return { name, masked: enabled === true || running === true };

  let toggle: UnitSteps["toggle"];
  // Static, indirect and alias units have nothing to enable.
  if (enabled && !/^(enabled|static|indirect|alias|generated)$/.test(state.UnitFileState)) toggle = "enable";
  if (enabled === false && state.UnitFileState === "enabled") toggle = "disable";

  const hasRun = async (): Promise<boolean> =>
    Number(state.InactiveExitTimestampMonotonic) > 0 || startedThisBoot(root).has(name);
  let job: UnitSteps["job"];
  // A start that waits for a hook is queued and not yet running.
  if (running === false) job = isRunning(state) || state.Job ? "stop" : undefined;
  else if (triggered && (running || isRunning(state))) job = "restart";
  else if (task.oncePerBoot && (await refusedThisBoot(root).has(name))) job = "restart";
  else if (running && !isRunning(state) && !(task.oncePerBoot && (await hasRun()))) job = "start";

  // systemd loads a unit that is new to it when it is first asked for.
  const mayBeStale =
    (!unknown && units?.hasFileChanged(name) === true) ||
    (unknown ? !triggered : triggered && (task.triggers?.some(isUnitFile) ?? true));
  const reload = state.NeedDaemonReload === "yes" || (mayBeStale && (unknown || !units?.isReloaded));
  const starting = state.ActiveState === "activating" || Boolean(state.Job);
  return { name, toggle, job, reload, failed: state.ActiveState === "failed", starting };
}

export async function applyUnit(task: UnitTask, context: SystemContext): Promise<Outcome> {
  const { systemd, units, root, signal, log } = context;
  let outcome: Outcome = "unchanged";
  for (const { name, toggle, job, reload, failed, starting, masked } of await stepsForUnits(task, context)) {
    if (masked) {
      const hint = `if that is not meant, run \`systemctl unmask ${name}\` and reload kops-configuration`;
      log.warn({ code: "UNIT_MASKED", message: `${name} is masked, so it is left off`, hint });
    }
    const report = (reason: string): void =>
      log.warn({
        code: "HOOK_FAILED",
        message: `carrying on despite the hook ${name}: ${reason}`,
        hint: `read \`systemctl status ${name}\`, and correct or remove the hook`,
      });
    const done: string[] = [];
    const take = async (step: string, command: Promise<unknown>): Promise<void> => {
      try {
        await command;
        done.push(step);
      } catch (error) {
        if (!task.optional || !isRefusal(error)) throw error;
        report(error.message);
      }
    };
    const waits = toggle === "enable" && !task.enableFirst && units;
    if (waits) units.enableLater(name);
    else if (toggle) await take(toggle, systemd.run([toggle, "--no-reload", "--", name], signal));
    if (reload || (toggle && !waits)) await (units ?? systemd).reload(signal);
    if (job) await take(job, systemd.queue(job, name, signal));
    else if (failed && task.optional && task.running) report("it has failed");
    if (task.carriesNetwork && (job || starting)) await waitForNetwork(name, context);
    if (job && task.oncePerBoot) {
      if (done.includes(job)) await startedThisBoot(root).set(name);
      await (done.includes(job) ? refusedThisBoot(root).clear(name) : refusedThisBoot(root).set(name));
    }
    if (done.length === 0) continue;
    log.info(`${name}: ${done.join(" and ")}`);
    outcome = "changed";
  }
  return outcome;
}

export async function describeUnit(task: UnitTask, { exec, root, signal, triggered }: CheckContext): Promise<string> {
  if (!exec) return `${task.name}: ${describeWanted(task)}`;
  const steps = await stepsForUnits(task, { systemd: new Systemd(exec), root, signal, triggered });
  return steps
    .flatMap(({ name, toggle, job }) => (toggle || job ? `${[toggle, job].filter(Boolean).join(" and ")} ${name}` : []))
    .join(", ");
}

function describeWanted({ enabled, running }: { enabled?: boolean; running?: boolean }): string {
  const words = [
    enabled === undefined ? "" : enabled ? "enabled" : "disabled",
    running === undefined ? "" : running ? "running" : "stopped",
  ];
  return words.filter(Boolean).join(" and ") || "restarted if its inputs changed";
}
