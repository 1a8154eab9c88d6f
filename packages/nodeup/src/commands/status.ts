import { existsSync } from "node:fs";
import { describeProblem, formatDuration, type Runtime, SILENT_LOG } from "@nodeboot/daemon";
import type { Options } from "../options.ts";
import { certificateExpiries } from "../state/expiries.ts";
import { loadNodeState } from "../state/node-state.ts";
import {
  readDrift,
  readHoldUp,
  readRunStatus,
  readSlowestRun,
  renewalIsUnfinished,
  type RunStatus,
  type TaskStatus,
} from "../status/files.ts";
import { criticalPath, drawTimeline } from "../status/timeline.ts";
import type { Root } from "../system/root.ts";

const DAY_MS = 86_400_000;
const SETTLED = ["configured", "warming", "adopted", "handed-over"];

/** Reads only this machine's files. Exits 1 unless the last run ended well and no certificate has expired. */
export async function showStatus(
  { output, timeline }: Options,
  root: Root,
  { clock, log, print }: Runtime,
): Promise<number> {
  const run = await readRunStatus(root);
  const phase = !run
    ? "not run"
    : run.phase === "joining" && !existsSync(`/proc/${run.pid}`)
      ? "interrupted"
      : run.phase;
  const certificates = Object.entries(await certificateExpiries(root, log)).map(([name, at]) => ({
    name,
    expires: new Date(at).toISOString(),
    daysLeft: Math.floor((at - clock.now()) / DAY_MS),
  }));
  const { name, source } = (await loadNodeState(root, SILENT_LOG))?.release ?? {};
  const release = name && { name, source };
  const drifted = await readDrift(root);
  const renewing = await renewalIsUnfinished(root);
  const heldUp = await readHoldUp(root);
  const healthy = SETTLED.includes(phase) && !renewing && certificates.every(({ daysLeft }) => daysLeft >= 0);
  const tasks = run?.tasks.map((task) => describeTask(task, run)) ?? [];

  if (output === "json") {
    const { summary, problem, startedAt, elapsedMs } = run ?? {};
    const started = startedAt && new Date(startedAt).toISOString();
    print(
      JSON.stringify(
        {
          healthy,
          phase,
          summary,
          release,
          problem,
          started,
          elapsedMs,
          certificates,
          renewing,
          heldUp,
          drifted,
          criticalPath: run && criticalPath(run),
          tasks,
        },
        null,
        2,
      ),
    );
    return healthy ? 0 : 1;
  }
  print(
    `phase         ${phase}${run ? `: ${run.summary}` : " in this boot; see `systemctl status kops-configuration`"}`,
  );
  if (run?.problem) print(`problem       ${describeProblem(run.problem)}`);
  if (run)
    print(
      `last run      began ${formatDuration(clock.now() - run.startedAt)} ago, and has taken ${formatDuration(run.elapsedMs)}`,
    );
  if (release) print(`kOps          ${release.name}, according to the ${release.source}`);
  for (const { name, expires, daysLeft } of certificates) {
    print(`certificate   ${name}: ${daysLeft < 0 ? "EXPIRED" : `${daysLeft} days left`} (${expires.slice(0, 10)})`);
  }
  if (renewing) print("renewing      new certificates have arrived, but not all that read them have been restarted");
  if (heldUp) print(`held up       ${describeProblem(heldUp)}`);
  for (const line of drifted) print(`drifted       ${line}`);
  if (run) print(["", ...(timeline ? await timelines(run, root) : taskTable(run))].join("\n"));
  return healthy ? 0 : 1;
}

function taskTable(run: RunStatus): string[] {
  const rows = run.tasks.flatMap((task) => {
    const { id, startMs, durationMs, done, failures, lastError } = describeTask(task, run);
    const times = [startMs, durationMs].map((ms) => formatDuration(ms).padStart(9)).join("");
    const error =
      lastError && `${" ".repeat(22)}last error of ${failures}: ${lastError.message} code=${lastError.code}`;
    return [`${times}  ${id}${done ? "" : " (unfinished)"}`, ...(error ? [error] : [])];
  });
  return rows.length > 0 ? ["    start     took  task", ...rows] : [];
}

async function timelines(last: RunStatus, root: Root): Promise<string[]> {
  const slowest = await readSlowestRun(root);
  if (!slowest || slowest.elapsedMs <= last.elapsedMs) return drawTimeline(last);
  const before = formatDuration(last.startedAt - slowest.startedAt);
  const heading = `The slowest run of this boot, ${before} before the last: ${slowest.summary}`;
  return ["The last run", ...drawTimeline(last), "", heading, ...drawTimeline(slowest)];
}

function describeTask(
  { endMs, ...task }: TaskStatus,
  run: RunStatus,
): TaskStatus & { durationMs: number; done: boolean } {
  return { ...task, durationMs: (endMs ?? run.elapsedMs) - task.startMs, done: endMs !== undefined };
}
