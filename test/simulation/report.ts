import type { Test } from "tap";
import { runHistory } from "./history.ts";

const JOURNALS_SHOWN = 2;

/** Runs a range of seeds, or only the one in NODEBOOT_SEED. A failure shows its seed, its steps and nodeup's log. */
export async function testHistories(t: Test, simulation, first: number, count: number) {
  const only = process.env.NODEBOOT_SEED;
  const failures = [];
  for (const seed of only ? [Number(only)] : Array.from({ length: count }, (_, index) => first + index)) {
    const { journal, violations } = await runHistory(simulation, seed);
    if (violations.length === 0) continue;
    failures.push(`NODEBOOT_SEED=${seed}: ${violations[0].rule}: ${violations[0].detail}`);
    if (failures.length <= JOURNALS_SHOWN) t.comment([failures.at(-1), ...journal].join("\n"));
  }
  t.same(failures, [], "no history breaks a rule");
}
