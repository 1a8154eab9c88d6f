import { existsSync } from "node:fs";
import { type Checkup, DaemonError, type Problem } from "@nodeboot/daemon";
import type { Root } from "../../system/root.ts";
import { readHoldUp, readRunStatus, renewalIsUnfinished, type RunStatus, SETTLED, type TaskStatus } from "../files.ts";

export const LAST_RUN = "last run";

export type Phase = RunStatus["phase"] | "not run" | "watching";

export interface LastRun {
  readonly run: RunStatus | undefined;
  readonly phase: Phase;
  readonly renewing: boolean;
  readonly heldUp: Problem | undefined;
}

export async function readLastRun(root: Root): Promise<LastRun> {
  const run = await readRunStatus(root);
  const isDead = run?.phase === "joining" && !existsSync(`/proc/${run.pid}`);
  const phase = isDead ? "interrupted" : (run?.phase ?? "not run");
  return { run, phase, renewing: await renewalIsUnfinished(root), heldUp: await readHoldUp(root) };
}

/** The task that holds the run up, or that ended it. */
export function failedTask(run: RunStatus | undefined): TaskStatus | undefined {
  const failing = run?.tasks.filter(({ endMs, lastError }) => endMs === undefined && lastError) ?? [];
  return failing.find(({ lastError }) => lastError?.code === run?.problem?.code) ?? failing[0];
}

export function checkLastRun({ run, phase, renewing, heldUp }: LastRun, checkup: Checkup): void {
  const fail = ({ code, message, hint }: Problem): void =>
    checkup.fail(LAST_RUN, new DaemonError(code, message, { hint }));
  const journal = "read `journalctl -b -u kops-configuration`";
  if (!run)
    return fail({
      code: "NOT_RUN",
      message: "nodeup has not run in this boot",
      hint: "see `systemctl status kops-configuration`",
    });
  if (!SETTLED.includes(phase)) {
    const [task, { problem }] = [failedTask(run), run];
    if (problem)
      return fail({
        ...problem,
        message: task && phase !== "failed" ? `task "${task.id}" is failing: ${problem.message}` : problem.message,
      });
    const message = phase === "joining" ? `a run is under way: ${run.summary}` : "the last run was cut short";
    return fail({
      code: "RUN_UNFINISHED",
      message,
      hint: phase === "joining" ? `wait, or ${journal}` : "run `systemctl restart kops-configuration`",
    });
  }
  if (renewing) {
    const message = "new certificates have arrived, but not all that read them have been restarted";
    return fail(heldUp ?? { code: "RUN_UNFINISHED", message, hint: `wait, or ${journal}` });
  }
  checkup.pass(LAST_RUN, run.summary);
}
