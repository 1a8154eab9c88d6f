import { existsSync } from "node:fs";
import { describeProblem, formatDuration, type Runtime } from "@nodeboot/daemon";
import type { Root } from "../host/root.ts";
import type { Options } from "../options.ts";
import { certificateExpiries } from "../pki/expiries.ts";
import { readDrift, readRunStatus, type RunStatus, type TaskStatus } from "../status/format.ts";

const DAY_MS = 86_400_000;
const SETTLED = ["configured", "warming", "adopted", "handed-over"];

/** Reads only this machine's files. Exits 1 unless the last run ended well and no certificate has expired. */
export async function showStatus({ output }: Options, root: Root, { clock, log, print }: Runtime): Promise<number> {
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
  const drifted = await readDrift(root);
  const healthy = SETTLED.includes(phase) && certificates.every(({ daysLeft }) => daysLeft >= 0);
  const tasks = run?.tasks.map((task) => describeTask(task, run)) ?? [];

  if (output === "json") {
    const { summary, problem, startedAt, elapsedMs } = run ?? {};
    const started = startedAt && new Date(startedAt).toISOString();
    print(
      JSON.stringify({ healthy, phase, summary, problem, started, elapsedMs, certificates, drifted, tasks }, null, 2),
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
  for (const { name, expires, daysLeft } of certificates) {
    print(`certificate   ${name}: ${daysLeft < 0 ? "EXPIRED" : `${daysLeft} days left`} (${expires.slice(0, 10)})`);
  }
  for (const line of drifted) print(`drifted       ${line}`);
  if (tasks.length > 0) print("\n    start     took  task");
  for (const { id, startMs, durationMs, done, failures, lastError } of tasks) {
    const times = [startMs, durationMs].map((ms) => formatDuration(ms).padStart(9)).join("");
    print(`${times}  ${id}${done ? "" : " (unfinished)"}`);
    if (lastError) print(`${" ".repeat(22)}last error of ${failures}: ${lastError.message} code=${lastError.code}`);
  }
  return healthy ? 0 : 1;
}

function describeTask(
  { endMs, ...task }: TaskStatus,
  run: RunStatus,
): TaskStatus & { durationMs: number; done: boolean } {
  return { ...task, durationMs: (endMs ?? run.elapsedMs) - task.startMs, done: endMs !== undefined };
}
