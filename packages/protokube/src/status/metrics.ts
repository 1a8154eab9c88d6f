import { type Metric, metric } from "@nodeboot/daemon";
import type { RecordStatus, Status } from "./file.ts";

/** Whether every name is being kept, as a running daemon sees it. */
export function keepsEveryName({ problem, records }: Pick<Status, "problem" | "records">): boolean {
  return !problem && records.every(isKept);
}

function isKept({ problem, unchecked, syncedAt }: RecordStatus): boolean {
  return !problem && !unchecked && syncedAt !== undefined;
}

export function statusMetrics(
  view: Pick<Status, "problem" | "records">,
  writes: ReadonlyMap<string, number>,
  now: number,
): Metric[] {
  const kept = view.records.filter(({ leftAlone }) => !leftAlone);
  const each = (value: (record: RecordStatus) => number | boolean | undefined): Metric["samples"] =>
    kept.map((record) => [{ name: record.name }, value(record)]);
  return [
    metric("healthy", "1 while `protokube status` would exit 0.", keepsEveryName(view)),
    metric("record_healthy", "1 while the last pass over the name ended well.", each(isKept)),
    metric(
      "record_age_seconds",
      "Time since the last good read of the record.",
      each(({ syncedAt }) => syncedAt && Math.max(0, now - syncedAt) / 1000),
    ),
    metric(
      "record_values",
      "Addresses in the record.",
      each(({ values }) => values.length),
    ),
    metric(
      "record_answering_values",
      "Addresses in the record that answer.",
      each(({ peers }) => peers.filter(({ listed, answering }) => listed && answering).length),
    ),
    metric(
      "record_value_info",
      "Each address in the record.",
      kept.flatMap(({ name, values }) => values.map((address) => [{ name, address }, 1] as const)),
    ),
    metric(
      "record_writes_total",
      "Changes that this daemon has made.",
      each(({ name }) => writes.get(name) ?? 0),
    ),
  ];
}
