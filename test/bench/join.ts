import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { run } from "../lab/support/tools.ts";
import { offerAssets } from "./assets.ts";
import { preload, succeeded, withCluster } from "./cluster.ts";
import { mebibytes, medians, reportRatio, timed } from "./report.ts";

const ROUNDS = 11;
const BYTES_PER_SECOND = 25e6;
const CURL = ["curl", "--disable", "--noproxy", "*", "--fail", "--silent"];

/** Runs `work` on a new worker, and leaves no dirty pages for the next trial to pay for. */
async function onNewWorker(sandbox, use, work) {
  const worker = await sandbox.addWorker();
  worker.configure(use);
  const result = await work(worker);
  rmSync(worker.root, { recursive: true });
  await run("sync");
  return result;
}

const join = (worker) => succeeded(worker.nodeup("--retries=0"));

/** The time to fetch each asset in turn, and with `install` to check and unpack it. */
async function byHand(sandbox, assets, install: boolean) {
  const folder = mkdtempSync(`${sandbox.directory}/by-hand-`);
  const ms = await timed(async () => {
    for (const { url, path } of assets) {
      await run(...CURL, "--output", `${folder}/download`, url);
      if (install) await run("sha256sum", `${folder}/download`);
      if (install && /gz$/.test(path)) await run("tar", "-xzf", `${folder}/download`, "-C", folder);
    }
  });
  rmSync(folder, { recursive: true });
  await run("sync");
  return ms;
}

export const benchJoin = () =>
  withCluster(async ({ sandbox }) => {
    const { needed, use } = await offerAssets(sandbox);
    const size = `${Math.round(needed.reduce((sum, { size }) => sum + size, 0) / 2 ** 20)} MiB`;
    const largest = needed.toSorted((a, b) => b.size - a.size).slice(0, 1);
    const cold = () => onNewWorker(sandbox, use, (worker) => timed(() => join(worker)));
    const baked = () =>
      onNewWorker(sandbox, use, async (worker) => {
        writeFileSync(`${worker.directory}/config.yaml`, sandbox.state.configs.get(worker.group));
        await succeeded(worker.nodeup("bake", "config.yaml"));
        const before = sandbox.assets.calls.length;
        const ms = await timed(() => join(worker));
        if (sandbox.assets.calls.length > before) throw new Error("a baked join downloaded something");
        return ms;
      });

    const [fast, serial, bakedMs] = await medians(ROUNDS, cold, () => byHand(sandbox, needed, true), baked);
    sandbox.assets.inject({ bytesPerSecond: BYTES_PER_SECOND });
    const [throttled, curl] = await medians(ROUNDS, cold, () => byHand(sandbox, largest, false));
    if (sandbox.assets.callsTo(/kubectl/).length > 0) throw new Error("kubectl was fetched");

    reportRatio(`Cold join, ${size} at 25 MB/s a connection`, throttled, "curl of the largest asset", curl, 1.3);
    reportRatio("Cold join from loopback", fast, "curl, sha256sum and tar in turn", serial, 0.7);
    reportRatio("Baked join, with no download", bakedMs, "the cold join at 25 MB/s", throttled, 0.25);
  });

export const benchPeakMemory = () =>
  withCluster(async ({ sandbox }) => {
    const peakWith = ({ use }) =>
      onNewWorker(sandbox, use, async (worker) => {
        preload(worker, "peak-memory.cjs");
        return Number((await join(worker)).stdout);
      });
    const offers = [await offerAssets(sandbox), await offerAssets(sandbox, 10)];
    const [usual, large] = await medians(3, ...offers.map((offer) => () => peakWith(offer)));
    reportRatio("Peak RSS, with assets ten times the size", large, "the usual size", usual, 1.2, mebibytes);
  });
