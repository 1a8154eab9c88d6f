import { setTimeout as sleep } from "node:timers/promises";
import { seededRandom } from "@nodeboot/sandbox";
import { kopsLagMs } from "../support/kops-schedule.ts";
import { succeeded, withCluster } from "./cluster.ts";
import { mean, report, seconds } from "./report.ts";

const OUTAGES_MS = [5, 20, 35, 50, 65, 80, 95, 110, 125, 140].map((s) => s * 1000);

const lagAfter = (missing: "name" | "port", outageMs: number) =>
  withCluster(async ({ sandbox, master }) => {
    await (missing === "name" ? sandbox.publish() : master.controller.stop());
    const run = (await sandbox.addWorker()).nodeup();
    await run.waitForLog("error running task", 60_000);
    await sleep(outageMs);
    await (missing === "name" ? sandbox.publish(master) : master.controller.start());
    const endedAt = Date.now();
    await succeeded(run);
    return master.controller.calls[0].at - endedAt;
  });

export async function benchLag() {
  const random = seededRandom(1);
  const measure = async (missing) => {
    const lags = await Promise.all(OUTAGES_MS.map((ms) => lagAfter(missing, ms)));
    const kops = mean(OUTAGES_MS.map((ms) => kopsLagMs(missing, ms, random)));
    const figure = `${seconds(mean(lags))}; at most ${seconds(Math.max(...lags))}`;
    report(
      `Mean lag after the ${missing} returns`,
      figure,
      `kOps's schedule: ${seconds(kops)}`,
      "1 s",
      mean(lags) < 1000,
    );
  };
  await Promise.all(["name", "port"].map(measure));
}
