import { formatDuration } from "@nodeboot/daemon";
import { KUBELET_UNIT, unitId } from "@nodeboot/plan/core";
import type { RunStatus, TaskStatus } from "./files.ts";

const WIDTH = 40;

/** The chain of tasks, each waiting for the one before, that ends with the last to end or the one that holds the run up. */
export function criticalPath({ tasks }: RunStatus): string[] {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const unfinished = tasks.filter(({ endMs }) => endMs === undefined);
  const lastToEnd = tasks.toSorted((a, b) => (a.endMs ?? 0) - (b.endMs ?? 0)).at(-1);
  const path = new Set<string>();
  let task = unfinished.find(({ lastError }) => lastError) ?? unfinished[0] ?? lastToEnd;
  for (; task && !path.has(task.id); task = byId.get(task.waitedFor ?? "")) path.add(task.id);
  return [...path].reverse();
}

/** The run, and after kubelet's start the wait for the API server's word. `readyAt` is wall time. */
export function untilReady(run: RunStatus, readyAt: number | undefined): RunStatus {
  const kubelet = run.tasks.find(({ id }) => id === unitId(KUBELET_UNIT));
  if (readyAt === undefined || readyAt < run.startedAt || kubelet?.endMs === undefined) return run;
  const endMs = Math.max(kubelet.endMs, Math.round(readyAt - run.startedAt));
  const ready = { id: "Ready", startMs: kubelet.endMs, endMs, waitedFor: kubelet.id, failures: 0 };
  return { ...run, elapsedMs: Math.max(run.elapsedMs, endMs), tasks: [...run.tasks, ready] };
}

/** In ASCII, which a serial console can show. */
export function drawTimeline(run: RunStatus): string[] {
  const critical = new Set(criticalPath(run));
  const column = (ms: number): number => Math.min(WIDTH - 1, Math.floor((ms / Math.max(1, run.elapsedMs)) * WIDTH));
  const row = ({ id, startMs, endMs, failures, lastError }: TaskStatus): string => {
    const end = endMs ?? run.elapsedMs;
    const bar = " ".repeat(column(startMs)).padEnd(column(end) + 1, critical.has(id) ? "#" : "-");
    const times = [startMs, end - startMs].map((ms) => formatDuration(ms).padStart(9)).join("");
    const retries = lastError ? ` (${failures} failed, last with ${lastError.code})` : "";
    return `${times} |${bar.padEnd(WIDTH)}| ${critical.has(id) ? "*" : " "} ${id}${endMs === undefined ? " (unfinished)" : ""}${retries}`;
  };
  const scale = `0${formatDuration(run.elapsedMs).padStart(WIDTH - 1)}`;
  const took = ({ startMs, endMs = run.elapsedMs }: TaskStatus): number => endMs - startMs;
  const [slowest] = run.tasks.filter(({ id }) => critical.has(id)).sort((a, b) => took(b) - took(a));
  const verdict = slowest
    ? [`The slowest step on that path is ${slowest.id}, at ${formatDuration(took(slowest))}.`]
    : [];
  return [`    start     took |${scale}| * the critical path`, ...run.tasks.map(row), ...verdict];
}
