import { failed, type Finding, isFailed, metric, type Metric } from "@nodeboot/daemon";
import type { Health } from "../checks/health.ts";
import { API_SERVER } from "../checks/machine/api-server.ts";
import type { Phase } from "../status/last-run.ts";
import type { NamedFault } from "./conditions.ts";

const PHASES: readonly Phase[] = [
  "not run",
  "joining",
  "configured",
  "warming",
  "adopted",
  "handed-over",
  "failed",
  "interrupted",
  "watching",
];

export function phaseMetric(phase: Phase): Metric {
  return metric(
    "phase",
    "1 for the phase of the last run.",
    PHASES.map((one) => [{ phase: one }, one === phase]),
  );
}

/** A fault that stands is counted while its check is skipped too. */
export function healthMetrics(
  { run, phase, findings, drifted, expiries, times }: Health,
  standing: readonly NamedFault[],
): Metric[] {
  const { joinMs, readyMs, stages = {} } = times;
  const seconds = (ms: number | undefined): number | undefined => (ms === undefined ? undefined : ms / 1000);
  const tried = findings.flatMap((finding): Finding[] =>
    finding.result === "skipped"
      ? standing.filter(({ name }) => name === finding.name).map(({ name, problem }) => ({ name, ...failed(problem) }))
      : [finding],
  );
  const faults = tried.filter(isFailed);
  return [
    phaseMetric(phase),
    metric("healthy", "1 while no check fails.", faults.length === 0),
    metric(
      "link_healthy",
      "0 for a check that fails. One that was skipped is absent.",
      tried.map(({ name, result }) => [{ link: name }, result !== "failed"]),
    ),
    metric(
      "fault",
      "1 for each check that fails, with its code.",
      faults.map(({ name, problem }) => [{ link: name, code: problem.code }, 1]),
    ),
    metric(
      "node_ready",
      "1 while kubelet runs and the API server last called the node Ready.",
      tried.some(({ name, result }) => name === API_SERVER && result === "ok"),
    ),
    metric("join_duration_seconds", "From this boot's first run until the machine was configured.", seconds(joinMs)),
    metric(
      "join_stage_duration_seconds",
      "The time of each stage of that join. Stages overlap.",
      Object.entries(stages).map(([stage, ms]) => [{ stage }, seconds(ms)]),
    ),
    metric("ready_duration_seconds", "From this boot's first run until the node was Ready.", seconds(readyMs)),
    metric(
      "certificate_expiry_timestamp_seconds",
      "When each certificate expires.",
      Object.entries(expiries).map(([name, at]) => [{ name }, seconds(at)]),
    ),
    metric("drifted_files", "Files that are no longer as nodeup wrote them.", drifted?.length),
    metric("handed_over", "1 when kOps's own nodeup has set the node up.", phase === "handed-over"),
    metric(
      "hand_over_reason",
      "1 for the code that caused a hand-over.",
      run?.handOverReason ? [[{ code: run.handOverReason }, 1]] : [],
    ),
  ];
}
