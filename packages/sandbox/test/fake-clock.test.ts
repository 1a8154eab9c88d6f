import { sleep } from "@nodeboot/daemon";
import t from "tap";
import { FakeClock, seededRandom } from "../src/index.ts";

t.test("timers fire at their times, in order, unless cancelled", async (t) => {
  const [clock, random] = [new FakeClock(), seededRandom(1)];
  const timers = Array.from({ length: 20_000 }, (_, index) => [Math.floor(random() * 1000), index]);
  const fired = [];
  for (const [ms, index] of timers) clock.after(ms, () => fired.push([clock.monotonic(), index]));
  clock.after(5, () => fired.push("cancelled"))();
  await clock.advance(1000);
  t.equal(fired.join(), timers.sort(([a], [b]) => a - b).join());
  t.equal(clock.pending, 0);
});

t.test("promises settle between timers, and wall time can jump alone", async (t) => {
  const clock = new FakeClock(0);
  const woke = [];
  void (async () => {
    for (;;) {
      await sleep(clock, 100, new AbortController().signal);
      woke.push(clock.now());
    }
  })();
  await clock.advance(350);
  t.same(woke, [100, 200, 300]);
  clock.jump(-50);
  t.same([clock.now(), clock.monotonic()], [300, 350]);
});

t.test("a seed decides the numbers", async (t) => {
  const draw = (seed) => Array.from({ length: 3 }, seededRandom(seed));
  t.same(draw(7), draw(7));
  t.notSame(draw(7), draw(8));
});
