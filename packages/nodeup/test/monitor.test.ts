import { once } from "node:events";
import { SILENT_LOG } from "@nodeboot/daemon";
import { FakeClock, seededRandom } from "@nodeboot/sandbox";
import t from "tap";
import { Monitor } from "../src/agent/monitor.ts";
import { Root } from "../src/system/root.ts";

t.test("a run that ends during a look is looked at straight after", async (t) => {
  const [clock, events, waits] = [new FakeClock(Date.now()), new EventTarget(), []];
  const after = clock.after.bind(clock);
  clock.after = (ms, then) => (waits.push(ms), events.dispatchEvent(new Event("wait")), after(ms, then));
  let whilePublishing = () => monitor.notifier.ready("configured");
  const metrics = { publish: async () => whilePublishing() };
  const runtime = { clock, random: seededRandom(1), log: SILENT_LOG, notifier: { ready() {}, status() {} } };
  const monitor = new Monitor({ root: new Root(t.testdir()), clock }, metrics, runtime);
  const look = () => Promise.all([once(events, "wait"), clock.advance(waits.at(-1))]);

  await monitor.during(async () => {
    await look();
    whilePublishing = () => {};
    await look();
  });
  t.same(waits, [8000, 500, 8000]);
});
