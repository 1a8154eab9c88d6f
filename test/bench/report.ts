export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const mean = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** The median of each trial. They take turns, so that a busy moment costs all of them alike. */
export async function medians(rounds: number, ...trials: (() => Promise<number>)[]): Promise<number[]> {
  const results = trials.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, trial] of trials.entries()) results[index].push(await trial());
  }
  return results.map(median);
}

export const seconds = (ms: number) => `${(ms / 1000).toFixed(2)} s`;
export const mebibytes = (kib: number) => `${(kib / 1024).toFixed(1)} MiB`;

/** Prints one figure. A missed target fails the benchmark. */
export function report(measure: string, ours: string, baseline: string, target: string, met: boolean): void {
  console.log(`| ${measure} | ${ours} | ${baseline} | ${target} | ${met ? "met" : "MISSED"} |`);
  if (!met) process.exitCode = 1;
}

export function reportRatio(measure, ours: number, baselineName, baseline: number, limit: number, show = seconds) {
  const figure = `${show(ours)}, ${(ours / baseline).toFixed(2)} times`;
  report(measure, figure, `${baselineName}: ${show(baseline)}`, `${limit} times`, ours <= baseline * limit);
}
