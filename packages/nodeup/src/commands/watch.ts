import { countingLog, Metrics, preferSmallToFast, type Runtime, sleep } from "@nodeboot/daemon";
import { OWN_UNIT } from "@nodeboot/plan/core";
import { Monitor } from "../agent/monitor.ts";
import { type Host, optional, viewOf } from "../checks/check.ts";
import { kopsUnit } from "../checks/machine/kops-unit.ts";
import type { Settings } from "../options.ts";

const FEED_EVERY_MS = 10_000;

/** The agent's monitor and nothing else, on a node that another program sets up. */
export async function watch(settings: Settings, machine: Host, given: Runtime): Promise<void> {
  // An executable starts with its code cache, which makes a join quick but would keep this process large.
  if (!given.reexec.inherited && given.reexec.isPossible()) return given.reexec.run(() => ({}));
  preferSmallToFast();
  const host = { ...machine, onlyWatches: true };
  const { setUpBy } = host.profile;
  const summary = `watching ${setUpBy ? `a node that ${setUpBy} sets up` : "this node"}, and changing nothing`;
  const { clock, signal } = given;
  // Two monitors would write the same condition and the same files.
  const givesWay = async (): Promise<boolean> => {
    if (settings.daemon || !(await agentRuns(host, signal))) return false;
    given.log.info(`nodeboot's agent runs as ${OWN_UNIT} and checks this node, so there is nothing to watch`);
    return true;
  };
  if (await givesWay()) return given.notifier.ready("the agent checks this node");

  const metrics = new Metrics("nodeup", settings, given);
  const log = countingLog(given.log, metrics.count);
  const monitor = new Monitor(host, metrics, { ...given, log }, settings["repair-conditions"]);
  process.on("SIGHUP", () => monitor.notifier.ready(summary));
  await monitor.during(async () => {
    log.info(summary);
    monitor.notifier.ready(summary);
    while (!signal.aborted && !(await givesWay())) {
      monitor.notifier.alive();
      await sleep(clock, FEED_EVERY_MS, signal).catch(() => {});
    }
  });
}

async function agentRuns(host: Host, signal: AbortSignal): Promise<boolean> {
  const unit = await optional(kopsUnit(viewOf(host, signal)));
  // At a boot, its start may still be queued.
  return unit?.Type === "notify" && (/^(active|activating|reloading)$/.test(unit.ActiveState ?? "") || !!unit.Job);
}
