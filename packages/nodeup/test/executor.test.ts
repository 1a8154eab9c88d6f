import { DaemonError, sleep } from "@nodeboot/daemon";
import { FakeClock, RecordingLog, seededRandom } from "@nodeboot/sandbox";
import fc from "fast-check";
import t from "tap";
import { runJobs } from "../src/executor/executor.ts";

function setUp(timeoutMs = 600_000) {
  const [clock, log, ended] = [new FakeClock(), new RecordingLog(), {}];
  const observer = { started() {}, failed() {}, finished: ({ id }) => (ended[id] = clock.monotonic()) };
  const settings = { clock, log, observer, random: seededRandom(1), timeoutMs };
  const taking = (id, ms, after = []) => ({ id, after, run: ({ signal }) => sleep(clock, ms, signal) });
  const run = async (jobs, forMs = 1_000_000) => {
    const result = runJobs(jobs, settings, new AbortController().signal).catch((error) => error);
    await clock.advance(forMs);
    return result;
  };
  return { clock, log, ended, taking, run };
}

t.test("in any graph, a task starts the moment its own dependencies end", async (t) => {
  const shapes = fc.array(fc.record({ ms: fc.nat(500), after: fc.array(fc.nat(), { maxLength: 3 }) }), {
    maxLength: 12,
  });
  const property = fc.asyncProperty(shapes, async (tasks) => {
    const { ended, taking, run } = setUp();
    const jobs = tasks.map(({ ms, after }, i) => taking(`t${i}`, ms, i ? after.map((n) => `t${n % i}`) : []));
    await run(jobs);
    return jobs.every(
      ({ id, after }, i) => ended[id] === Math.max(0, ...after.map((other) => ended[other])) + tasks[i].ms,
    );
  });
  await t.resolves(fc.assert(property, { seed: 7, numRuns: 100 }));
});

t.test("a deadline aborts running work and names what it held up", async (t) => {
  const { clock, taking, run } = setUp(5000);
  const error = await run(
    [taking("hung", 9e9), taking("next", 1, ["hung"]), taking("a", 4000), taking("b", 4000, ["a"])],
    5000,
  );
  t.match(error, { code: "TASK_DEADLINE", retryable: true, message: /"hung".*5s.*aborted: b; not started: next/ });
  t.equal(clock.pending, 0);
});

t.test("a passing error is retried with jitter, and logged with the time left", async (t) => {
  const { clock, log, run } = setUp();
  const times = [];
  const flaky = async () => {
    if (times.push(clock.monotonic()) < 25) throw new DaemonError("BUSY", "not now", { retryable: true });
  };
  t.equal(await run([{ id: "Flaky", after: [], run: flaky }]), undefined);
  t.equal(log.entries[0].message, 'error running task "Flaky" (10m0s remaining to succeed): not now');
  const waits = times.slice(1).map((time, i) => ({ from: times[i], ms: time - times[i] }));
  t.ok(waits.every(({ from, ms }) => ms <= (from < 60_000 ? 8000 : 30_000)));
  t.ok(waits.at(-1).ms >= 15_000);
  t.equal(new Set(waits.map(({ ms }) => ms)).size, waits.length);
});

t.test("a permanent error ends the run at once", async (t) => {
  const { ended, taking, run } = setUp();
  let attempts = 0;
  const broken = async () => {
    attempts++;
    throw new DaemonError("BROKEN", "never", { retryable: false });
  };
  t.match(await run([taking("slow", 10), { id: "x", after: [], run: broken }]), { code: "BROKEN", retryable: false });
  t.same([attempts, ended], [1, {}]);
});

t.test("a bad graph is refused before any task runs", async (t) => {
  const { ended, taking, run } = setUp();
  const free = taking("free", 0);
  const writer = (id) => ({ ...taking(id, 0), writes: ["/etc/x"] });
  const cycle = [taking("tail", 0, ["a"]), taking("a", 0, ["b"]), taking("b", 0, ["a"])];
  t.match(await run([free, ...cycle]), { code: "PLAN_INVALID", message: /: a -> b -> a$/ });
  t.match(await run([free, writer("a"), writer("b")]), { message: /"a" and "b" both write \/etc\/x/ });
  t.match(await run([free, free, taking("a", 0, ["ghost"])]), { message: /named "free".*unknown task "ghost"/ });
  t.same(ended, {});
});
