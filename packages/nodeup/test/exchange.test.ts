import { DaemonError, sleep } from "@nodeboot/daemon";
import { FakeClock, seededRandom } from "@nodeboot/sandbox";
import t from "tap";
import { gaps } from "../../../test/support/gaps.ts";
import { ask } from "../src/sources/controller/exchange.ts";
import { Pace } from "../src/sources/controller/pace.ts";

const SEEDS = Array.from({ length: 25 }, (_, index) => index + 1);
const OUTAGE_MS = 18_000;
const failure = (code) => new DaemonError(code, code, { retryable: true });

/**
 * Asks scripted controllers until one answers. `script(address, now)` says how an address behaves: `dial` and
 * `reply` are delays, `fails` ends the dial, `dropsAfter` closes an idle connection, and the rest is the reply.
 */
async function simulate({ seed, addresses = 1, script, resolves = () => true, signs = () => true, questions = 1 }) {
  const clock = new FakeClock();
  const seen = { lookups: [], dials: [], requests: [], signings: 0, open: 0, answeredAt: undefined };
  const now = () => clock.monotonic();
  const server = new URL("https://controller.test:3988");
  const random = seededRandom(seed);
  const link = {
    clock,
    random,
    pace: new Pace(clock, random),
    async locate() {
      seen.lookups.push(now());
      if (!resolves(now())) throw failure("DNS_NO_RECORD");
      return Array.from({ length: addresses }, (_, index) => ({ server, address: String(index), tlsName: "" }));
    },
    signer: {
      async sign() {
        seen.signings++;
        if (!signs(now())) throw new Error("no credentials");
        return `signed at ${now()}`;
      },
      learn() {},
      describe: () => "",
    },
    async dial({ address }, signal) {
      seen.dials.push(now());
      const { dial = 2, fails, dropsAfter = Infinity } = script(Number(address), now());
      await sleep(clock, dial, signal);
      if (fails) throw failure(fails);
      const openedAt = now();
      const isOpen = () => now() - openedAt < dropsAfter;
      seen.open++;
      return {
        isOpen,
        close: () => void seen.open--,
        async post({ authorization }) {
          const { reply = 5, status = 200, retryAfter } = script(Number(address), now());
          seen.requests.push({ at: now(), status, fresh: authorization === `signed at ${now()}`, open: isOpen() });
          await sleep(clock, reply, signal);
          if (reply >= 30_000) throw failure("CONTROLLER_NO_REPLY");
          return { status, body: "", date: undefined, retryAfter };
        },
      };
    },
  };
  const attempt = { signal: new AbortController().signal, report() {} };
  void (async () => {
    for (let left = questions; left > 1; left--) await ask(link, { body: "", accept: now }, attempt);
    seen.answeredAt = await ask(link, { body: "", accept: now }, attempt);
  })();
  while (seen.answeredAt === undefined && now() < 1_200_000) await clock.advance(5000);
  return { ...seen, answeredAt: seen.answeredAt ?? Infinity, timers: clock.pending };
}

const overSeeds = (scenario, seeds = SEEDS) => Promise.all(seeds.map((seed) => simulate({ seed, ...scenario })));
const most = (runs, measure) => Math.max(...runs.map(measure));
const latest = (runs) => most(runs, ({ answeredAt }) => answeredAt);
const longestGap = (times) => Math.max(...gaps(times));
const atMost = (t, value, limit, what) => t.ok(value <= limit, `${what}: ${Math.round(value)} of ${limit}`);
const during = (ms, fault) => (_, now) => (now < ms ? fault : {});

for (const addresses of [1, 3, 5]) {
  t.test(`an 18 s outage with ${addresses} addresses`, async (t) => {
    const unnamed = await overSeeds({ addresses, script: () => ({}), resolves: (now) => now >= OUTAGE_MS });
    atMost(t, latest(unnamed) - OUTAGE_MS, 1500, "ms after the name returns");
    atMost(t, longestGap(unnamed[0].lookups), 1000, "ms between lookups");

    for (const fault of [{ fails: "CONNECT_REFUSED" }, { fails: "CONNECT_TIMEOUT", dial: 1000 }]) {
      // Only one comes back, and at any point of the beat.
      const ends = SEEDS.map((seed) => OUTAGE_MS + seed * 83);
      const runs = await Promise.all(
        ends.map((end, seed) => simulate({ seed, addresses, script: (at, now) => (at > 0 || now < end ? fault : {}) })),
      );
      const late = most(runs, ({ answeredAt }, index) => answeredAt - ends[index]);
      atMost(t, late, 1500, `ms after ${fault.fails} ends`);
      t.ok(runs.every(({ signings }) => signings === 1));
    }

    const refused = await overSeeds({ addresses, script: during(OUTAGE_MS, { status: 500 }) });
    atMost(t, latest(refused) - OUTAGE_MS, 10_000, "ms after the refusals end");
    const asked = most(refused, ({ requests }) => requests.filter(({ status }) => status === 500).length);
    atMost(t, asked, 12, "refused requests");
    t.ok(refused.every(({ requests }) => requests.length > 1 && requests.every(({ fresh }) => fresh)));
    t.ok(new Set(refused.map(({ answeredAt }) => answeredAt)).size > 20, "a fleet does not return together");
  });
}

t.test("an 18-minute outage does not lengthen the wait", async (t) => {
  const outageMs = 18 * 60_000;
  const closed = await overSeeds({ script: during(outageMs, { fails: "CONNECT_REFUSED" }) }, [1, 2]);
  atMost(t, latest(closed) - outageMs, 1500, "ms after the port returns");
  for (const { requests } of await overSeeds({ addresses: 3, script: during(outageMs, { status: 500 }) }, [1, 2, 3])) {
    const times = requests.map(({ at }) => at);
    atMost(t, longestGap(times.filter((at) => at < 60_000)), 8100, "ms between early requests");
    atMost(t, longestGap(times), 30_100, "ms between late requests");
    atMost(t, times.length, 75, "requests");
  }
});

t.test("a 403, which may be EC2's throttling, is tried again soon, then seldom, and then every 30 s", async (t) => {
  for (const { requests } of await overSeeds({ addresses: 3, script: during(900_000, { status: 403 }) }, [1, 2, 3])) {
    const times = requests.map(({ at }) => at);
    atMost(t, times[1], 2100, "ms to the second request");
    atMost(t, times.filter((at) => at < 360_000).length, 14, "requests in six minutes");
    atMost(t, longestGap(times), 90_100, "ms between requests");
    atMost(t, longestGap(times.filter((at) => at > 360_000)), 30_100, "ms between late requests");
  }
  const oneForbids = await overSeeds({ addresses: 2, script: (address) => (address ? { status: 403 } : {}) });
  atMost(t, latest(oneForbids), 2200, "ms to pass a controller that alone forbids");
});

for (const [where, fault, limit] of [
  ["at connect", { dial: 1000, fails: "CONNECT_TIMEOUT" }, 300],
  ["at TLS", { dial: 10_000, fails: "TLS_FAILED" }, 300],
  ["after the request", { reply: 30_000 }, 4100],
]) {
  t.test(`two addresses that hang ${where} do not hold up the third`, async (t) => {
    const runs = await overSeeds({ addresses: 3, script: (address) => (address < 2 ? fault : {}) });
    atMost(t, latest(runs), limit, "ms");
    t.ok(
      runs.every(({ open, timers }) => open === 0 && timers === 0),
      "nothing is left running",
    );
  });
}

t.test("a quick refuser does not starve a slow controller that would answer", async (t) => {
  const runs = await overSeeds({ addresses: 2, script: (address) => (address ? { dial: 400 } : { status: 400 }) });
  atMost(t, latest(runs), 1500, "ms");
});

t.test("a connection that closed while it waited its turn is not used", async (t) => {
  const script = (address, now) => (address ? { dial: 150, dropsAfter: 100 } : { status: now < 9000 ? 500 : 200 });
  const runs = await overSeeds({ addresses: 2, script });
  t.ok(runs.every(({ requests }) => requests.length > 0 && requests.every(({ open }) => open)));
  atMost(t, latest(runs), 19_000, "ms");
});

t.test("Retry-After is honoured, within reason, whatever another controller says meanwhile", async (t) => {
  for (const [retryAfter, waitMs] of Object.entries({ 20: 20_000, 86_400: 120_000 })) {
    const script = (address, now) =>
      now > 10_000 ? {} : address ? { status: 500, reply: 3000 } : { status: 429, retryAfter };
    const runs = await overSeeds({ addresses: 2, script });
    t.ok(runs.every(({ requests }) => requests.at(-1).at >= waitMs && requests.length <= 3));
    atMost(t, latest(runs), waitMs + 5000, "ms");
  }
});

t.test("a token that cannot be signed is tried again on the beat", async (t) => {
  const runs = await overSeeds({ addresses: 3, script: () => ({}), signs: (now) => now >= OUTAGE_MS });
  atMost(t, latest(runs) - OUTAGE_MS, 1500, "ms after credentials appear");
  const signings = most(runs, (run) => run.signings);
  atMost(t, signings, 42, "attempts");
});

t.test("a controller that hung does not delay another, in this question or the next", async (t) => {
  for (const upAt of [20_000, 31_000, 100_000]) {
    // It is closed for a moment after its first reply, so the hung one gets the second question first.
    const script = (address, now) => {
      if (address === 0) return { reply: 30_000 };
      const closed = now < upAt || (now > upAt + 2100 && now < upAt + 5000);
      return closed ? { fails: "CONNECT_REFUSED" } : { reply: now < upAt + 2100 ? 400 : 5 };
    };
    atMost(t, latest(await overSeeds({ addresses: 2, script, questions: 2 })) - upAt, 8000, "ms");
  }
});

t.test("the controller that answered gets the next question", async (t) => {
  const runs = await overSeeds({ addresses: 3, script: (at) => (at ? { reply: 30_000 } : {}), questions: 2 });
  t.ok(runs.every(({ requests }) => requests.at(-1).at - requests.at(-2).at < 100));
});
