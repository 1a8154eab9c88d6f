import { DaemonError } from "@nodeboot/daemon";
import t from "tap";
import { chooseZone } from "../src/zone/choose.ts";
import { ZoneFinder } from "../src/zone/finder.ts";

const NAME = "kops-controller.internal.k.example.com";
const DAY_MS = 24 * 3_600_000;
const { signal } = new AbortController();
const failure = (code) => new DaemonError(code, code, { retryable: true });
const holding = (kind) => ({ A: { kind }, AAAA: { kind: "missing" } });
const zone = (id, name, vpcs?) => ({ id, name, private: vpcs !== undefined, vpcs, read: holding("missing") });

function account(zones) {
  const world = { zones, listings: 0, now: DAY_MS, text: undefined, warnings: [] };
  const settle = async (value) => (value instanceof Error ? Promise.reject(value) : value);
  const source = {
    records: {
      read: (id) => settle(world.zones.find((zone) => zone.id === id).read),
      tryChanging: (id) => settle(world.zones.find((zone) => zone.id === id).change),
    },
    vpcId: async () => "vpc-1",
    zones: {
      list: () => (world.listings++, settle(world.zones)),
      vpcsOf: (id) => settle(world.zones.find((zone) => zone.id === id).vpcs),
    },
  };
  const store = { path: "zones.json", read: async () => world.text, write: async (text) => void (world.text = text) };
  const log = { info() {}, warn: ({ code }) => world.warnings.push(code) };
  const start = (rule = {}) => ZoneFinder.open({ source, rule, store, clock: { now: () => world.now }, log });
  const find = async (rule?) => (await start(rule)).find(NAME, signal);
  return Object.assign(world, { source, store, start, find });
}
const choose = async (zones, zoneName?) => (await chooseZone(account(zones).source, NAME, zoneName, signal)).id;

t.test("the longest match on a label boundary wins, unless a zone is named", async (t) => {
  const zones = [zone("Z1", "example.com"), zone("Z2", "k.example.com"), zone("Z3", "ternal.k.example.com")];
  t.equal(await choose(zones), "Z2");
  t.equal(await choose(zones, "example.com"), "Z1");
  await t.rejects(choose([zone("Z4", "ample.com")]), { code: "ZONE_NOT_FOUND" });
});

t.test("of zones with one name, only this VPC's private one is chosen", async (t) => {
  const others = [
    zone("Z1", "example.com"),
    zone("Z2", "example.com", failure("AWS_DENIED")),
    zone("Z3", "example.com", ["vpc-2"]),
  ];
  t.equal(await choose([...others, zone("Z4", "example.com", ["vpc-1"])]), "Z4");
  await t.rejects(choose(others), { code: "ZONE_AMBIGUOUS", message: /Z1 \(public\), Z2 .*denied.*Z3 .*vpc-1/ });
});

t.test("of several zones, the one that the role may use is chosen", async (t) => {
  const ours = zone("Z1", "example.com");
  for (const other of [zone("Z2", "k.example.com"), zone("Z2", "example.com"), zone("Z2", "example.com", ["vpc-1"])]) {
    t.equal(await choose([{ ...other, read: failure("AWS_DENIED") }, ours]), "Z1");
    t.equal(await choose([{ ...other, change: failure("AWS_DENIED") }, ours]), "Z1");
    await t.rejects(choose([{ ...other, read: failure("AWS_THROTTLED") }, ours]), { code: "AWS_THROTTLED" });
    const denied = [other, ours].map((each) => ({ ...each, read: failure("AWS_DENIED") }));
    await t.rejects(choose(denied), { code: "AWS_DENIED", message: /none of .*Z2.*Z1/ });
  }
});

t.test("another VPC's empty private zone gives way to a farther zone that has the record", async (t) => {
  const filled = (empty) => ({ ...empty, read: holding("plain") });
  const [parent, child] = [zone("Z1", "example.com"), (vpcs) => zone("Z2", "k.example.com", vpcs)];
  t.equal(await choose([filled(parent), child(["vpc-2"])]), "Z1");
  t.equal(await choose([parent, child(["vpc-2"])]), "Z2", "a Profile may serve it");
  for (const ours of [filled(child(["vpc-2"])), child(["vpc-1"]), child(undefined), child(failure("AWS_DENIED"))]) {
    t.equal(await choose([filled(parent), ours]), "Z2");
  }
});

t.test("the cache serves until it expires, and after that while listing fails", async (t) => {
  const world = account([zone("Z1", "example.com")]);
  await world.find();
  world.zones = [zone("Z2", "example.com")];
  t.equal(await world.find(), "Z1");
  world.now += DAY_MS;
  t.equal(await world.find(), "Z2");
  world.now += DAY_MS;
  world.zones = failure("AWS_THROTTLED");
  t.equal(await world.find(), "Z2");
  t.strictSame(world.warnings, ["AWS_THROTTLED"]);
});

t.test("the cache never overrides --zone", async (t) => {
  const world = account([zone("Z1", "example.com"), zone("Z2", "k.example.com")]);
  await world.find();
  t.equal(await world.find({ id: "Z9" }), "Z9");
  t.equal(world.listings, 1);
  t.equal(await world.find({ name: "example.com" }), "Z1");
});

t.test("a replaced zone is found again, whether the old one is unknown or denied", async (t) => {
  for (const code of ["ZONE_GONE", "AWS_DENIED"]) {
    const world = account([zone("Z1", "example.com")]);
    const finder = await world.start();
    await finder.find(NAME, signal);
    world.zones = [zone("Z2", "example.com")];
    world.now += 60_000;
    await finder.reconsider(NAME, failure("AWS_THROTTLED"));
    t.equal(await finder.find(NAME, signal), "Z1");
    await finder.reconsider(NAME, failure(code));
    t.equal(await finder.find(NAME, signal), "Z2");
  }
});

t.test("a damaged, newer or unwritable cache costs only a warning", async (t) => {
  for (const text of ["", '{"version":1,"zones":[{}]}', '{"version":2,"zones":[]}']) {
    const world = Object.assign(account([zone("Z1", "example.com")]), { text });
    t.equal(await world.find(), "Z1");
    t.strictSame(world.warnings, ["ZONE_CACHE_DAMAGED"]);
    t.match(JSON.parse(world.text), { version: 1, zones: [{ zoneId: "Z1" }] });
  }
  const world = account([zone("Z1", "example.com")]);
  world.store.write = () => Promise.reject(new Error("read-only"));
  t.equal(await world.find(), "Z1");
  t.strictSame(world.warnings, ["ZONE_CACHE_UNWRITABLE"]);
});
