import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";

const OUTAGE_MS = 18_000;

/** Each begins an outage, and returns what ends it. */
const OUTAGES = {
  DNS_NO_RECORD: ({ sandbox, master }) => (sandbox.publish(), () => sandbox.publish(master)),
  CONNECT_REFUSED: ({ master }) => master.controller.stop().then(() => () => master.controller.start()),
  CONTROLLER_FORBIDDEN: ({ master }) => master.controller.inject({ status: 403 }),
};

t.jobs = 3;

for (const [code, begin] of Object.entries(OUTAGES)) {
  // How soon it arrives is held on a fake clock, in packages/nodeup/test/exchange.test.ts.
  t.test(`the config arrives after 18 s of ${code}`, async (t) => {
    const cluster = await startCluster(t);
    const { calls } = cluster.master.controller;
    const end = await begin(cluster);
    const beganAt = Date.now();
    const run = cluster.worker.nodeup();
    await run.waitForLog(code);
    await sleep(OUTAGE_MS);
    await end();
    const endedAt = Date.now();
    t.match(await run.exited, { status: 0 });
    const lateMs = calls.find(({ status }) => status === 200).at - endedAt;
    const refused = calls.filter(({ status }) => status === 403).length;
    t.comment(`${lateMs} ms late`);
    // A busy machine stretches the outage, so the bound is a rate.
    const allowed = (12 * (endedAt - beganAt)) / OUTAGE_MS;
    t.ok(refused <= allowed, `${refused} refused requests`);
  });
}
