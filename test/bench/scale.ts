import { succeeded, withCluster } from "./cluster.ts";
import { medians, reportRatio } from "./report.ts";

const USUAL = 200;

/** From the start of planning to the end of the last task. The process's start would hide the growth. */
async function planAndRun(sandbox, count: number) {
  const worker = await sandbox.addWorker();
  const numbers = Array.from({ length: count }, (_, index) => index);
  worker.configure((config) => {
    config.Hooks = [numbers.map((n) => ({ name: `hook-${n}.service`, manifest: "ExecStart=/bin/true\n" })), null];
    config.FileAssets = numbers.map((n) => ({ name: `file-${n}`, path: `/etc/bench/${n}`, content: `file ${n}\n` }));
  });
  await succeeded(worker.nodeup());
  const { tasks, elapsedMs } = JSON.parse((await succeeded(worker.nodeup("status", "--output=json"))).stdout);
  if (tasks.length < 3 * count) throw new Error(`only ${tasks.length} tasks ran`);
  return elapsedMs - tasks.find(({ id }) => id === "Plan").startMs;
}

export const benchScale = () =>
  withCluster(async ({ sandbox }) => {
    const [usual, large] = await medians(5, ...[USUAL, 10 * USUAL].map((count) => () => planAndRun(sandbox, count)));
    reportRatio(
      `Planning and running ${10 * USUAL} hooks and as many fileAssets`,
      large,
      `${USUAL} of each`,
      usual,
      12,
    );
  });
