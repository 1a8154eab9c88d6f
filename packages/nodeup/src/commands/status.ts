import { isDeepStrictEqual } from "node:util";
import {
  BUILD,
  describeBuild,
  describeProblem,
  type Finding,
  findingsAsJson,
  formatDuration,
  isFailed,
  type Runtime,
  SILENT_LOG,
} from "@nodeboot/daemon";
import { type Host, viewOf } from "../checks/check.ts";
import { checkHealth } from "../checks/health.ts";
import { monitorState } from "../checks/machine/starting.ts";
import type { Options } from "../options.ts";
import { daysUntil } from "../pki/certificates.ts";
import { loadNodeState } from "../state/node-state.ts";
import { driftFile, type RunStatus, slowestRunFile, type TaskStatus } from "../status/files.ts";
import { criticalPath, drawTimeline, untilReady } from "../status/timeline.ts";
import type { Root } from "../system/root.ts";

// So that it fits one screen.
const FAULTS_SHOWN_WHOLE = 2;
const BRIEF = 110;
const TASKS_SHOWN = 3;

const RELEASE_SOURCES = {
  flag: "according to --kops-release",
  "user data": "according to the user data",
  config: "the newest release that the config fits",
};

/** Checks the node as the agent does. Exits 1 if a check fails. */
export async function showStatus(
  { output, timeline }: Pick<Options, "output" | "timeline">,
  host: Host,
  { print, signal }: Runtime,
): Promise<number> {
  const { root, clock } = host;
  // Drift that the agent has found may show only when every byte is read.
  const known = (await driftFile.read(root))?.drifted ?? [];
  const health = await checkHealth(viewOf(host, signal, { thorough: known.length > 0 }));
  const { run, phase, restarts, heldUp, findings, times, drifted = known } = health;
  const renewing =
    health.renewing || (restarts !== undefined && restarts.pending.length + restarts.underWay.length > 0);
  const certificates = Object.entries(health.expiries).map(([name, at]) => ({
    name,
    expires: new Date(at).toISOString(),
    daysLeft: daysUntil(at, clock.now()),
  }));
  const saved = (await loadNodeState(root, SILENT_LOG).catch(() => undefined))?.release;
  const release = saved && { name: saved.name, source: saved.source };
  const broken = findings.find(isFailed);

  if (output === "json") {
    const { summary, problem, startedAt, elapsedMs, build: runningBuild } = run ?? {};
    const started = startedAt && new Date(startedAt).toISOString();
    const tasks = run?.tasks.map((task) => describeTask(task, run)) ?? [];
    const path = run && criticalPath(run);
    const lastRun = { phase, summary, release, problem, started, elapsedMs, criticalPath: path, tasks };
    const machine = { build: BUILD, runningBuild, ...times, certificates, renewing, heldUp, drifted };
    print(JSON.stringify({ ...findingsAsJson(findings), ...machine, ...lastRun }, null, 2));
    return broken ? 1 : 0;
  }

  const row = (label: string, text: string): void => print(`${label.padEnd(14)}${text}`);
  const setUpBy = host.profile.setUpBy ?? (phase === "watching" && "kOps's nodeup");
  row("version", describeBuild("nodeup"));
  if (run?.build && !isDeepStrictEqual(run.build, BUILD)) row("last run by", describeBuild("nodeup", run.build));
  if (release) row("kOps", `${release.name}, ${RELEASE_SOURCES[release.source]}`);
  row("phase", `${phase}${run ? `: ${run.summary}` : setUpBy ? `: ${setUpBy} sets this node up` : " in this boot"}`);
  const ready = times.readyMs === undefined ? "" : `, Ready in ${formatDuration(times.readyMs)}`;
  if (times.joinMs !== undefined) row("this boot", `configured in ${formatDuration(times.joinMs)}${ready}`);
  if (run) {
    const age = formatDuration(clock.now() - run.startedAt);
    row(
      "last run",
      `began ${age} ago, and ${run.phase === "joining" ? "has taken" : "took"} ${formatDuration(run.elapsedMs)}`,
    );
  }
  const [soonest] = certificates.toSorted((a, b) => a.daysLeft - b.daysLeft);
  if (soonest) {
    const left = soonest.daysLeft < 0 ? "EXPIRED" : `${soonest.daysLeft} days left`;
    const others = certificates.length > 1 ? `, the first of ${certificates.length} to expire` : "";
    row("certificate", `${soonest.name}: ${left} (${soonest.expires.slice(0, 10)})${others}`);
  }
  if (renewing)
    row("renewing", "certificates or other files have changed, and not all that read them have been restarted");
  if (heldUp) row("held up", describeProblem(heldUp));
  if (run && timeline) {
    const { readyAt = 0 } = await monitorState(host);
    const wallReadyAt = times.readyMs === undefined ? undefined : clock.now() - clock.uptime() + readyAt;
    print(["", ...(await timelines(run, root, wallReadyAt)), ""].join("\n"));
  }
  for (const line of run ? unfinishedTasks(run) : []) row("unfinished", line);
  for (const [label, text] of findingRows(findings)) row(label, text);
  row("health", verdictOf(findings));
  return broken ? 1 : 0;
}

/** The first failures are given whole. Later ones are often their symptoms, and `doctor` has them all. */
function findingRows(findings: readonly Finding[]): [label: string, text: string][] {
  const names = (wanted: (finding: Finding) => boolean): string =>
    findings
      .filter(wanted)
      .map(({ name }) => name)
      .join(", ");
  const faults = findings.filter((finding) => "problem" in finding);
  const whole = [...faults.filter(isFailed), ...faults.filter((fault) => !isFailed(fault))].slice(
    0,
    FAULTS_SHOWN_WHOLE,
  );
  const rows: [string, string][] = [
    ["passed", names(({ result }) => result === "ok")],
    ["not checked", names((finding) => finding.result === "skipped" && finding.why !== "not applicable")],
    ...faults.map((fault): [string, string] => {
      const { name, result, problem } = fault;
      const message = `${name}: ${problem.message}`;
      const brief = { code: problem.code, message: message.length > BRIEF ? `${message.slice(0, BRIEF)}...` : message };
      return [
        result === "failed" ? "FAILED" : "warning",
        describeProblem(whole.includes(fault) ? { ...problem, message } : brief),
      ];
    }),
  ];
  return rows.filter(([, text]) => text);
}

function verdictOf(findings: readonly Finding[]): string {
  const broken = findings.find(isFailed);
  if (broken) return `FAULT: the first failed check is ${broken.name} (${broken.problem.code})`;
  const warnings = findings.filter((finding) => "problem" in finding);
  if (warnings.some(({ isStarting }) => isStarting)) return "no fault so far, but the node is still starting";
  return warnings.length > 0
    ? `no fault, but a warning from ${warnings.map(({ name }) => name).join(", ")}`
    : "no fault";
}

function unfinishedTasks(run: RunStatus): string[] {
  const tasks = run.tasks.map((task) => describeTask(task, run)).filter(({ done }) => !done);
  const lines = tasks
    .toSorted((a, b) => b.failures - a.failures)
    .slice(0, TASKS_SHOWN)
    .map(({ id, durationMs, failures, lastError }) => {
      const error = lastError ? `; last error of ${failures}: ${lastError.message} code=${lastError.code}` : "";
      return `${id}, after ${formatDuration(durationMs)}${error}`;
    });
  return tasks.length > TASKS_SHOWN ? [...lines, `and ${tasks.length - TASKS_SHOWN} more; see --timeline`] : lines;
}

async function timelines(last: RunStatus, root: Root, readyAt: number | undefined): Promise<string[]> {
  const slowest = await slowestRunFile.read(root);
  if (!slowest || slowest.elapsedMs <= last.elapsedMs) return drawTimeline(untilReady(last, readyAt));
  const before = formatDuration(last.startedAt - slowest.startedAt);
  const heading = `The slowest run of this boot, ${before} before the last: ${slowest.summary}`;
  return ["The last run", ...drawTimeline(last), "", heading, ...drawTimeline(untilReady(slowest, readyAt))];
}

function describeTask(
  { endMs, ...task }: TaskStatus,
  run: RunStatus,
): TaskStatus & { durationMs: number; done: boolean } {
  return { ...task, durationMs: (endMs ?? run.elapsedMs) - task.startMs, done: endMs !== undefined };
}
