import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../support/sandbox.ts";

const QUICK = ["--dns-update-interval=0.25", "--resync-interval=0.25", "--v=2"];
const addressesOf = (machines) => machines.map(({ address }) => address).sort();

/** Makes the machine's connections to one peer fail, and no others. */
function cutOff(machine, peer) {
  const preload = join(machine.directory, "partition.cjs");
  writeFileSync(
    preload,
    `const { prototype } = require("node:net").Socket;
    const { connect } = prototype;
    prototype.connect = function (...args) {
      if (args.flat()[0].host !== ${JSON.stringify(peer.address)}) return connect.apply(this, args);
      this.connecting = true;
      setImmediate(() => this.destroy(new Error("partitioned")));
      return this;
    };`,
  );
  machine.env.NODE_OPTIONS = `--require ${JSON.stringify(preload)}`;
}

// The subtests are one story: each starts from three healthy masters that are all in the record.
t.test("three masters", async (t) => {
  const sandbox = await startSandbox(t);
  const { aws, zone, controllerName: name } = sandbox;
  const masters = [await sandbox.addControlPlane(), await sandbox.addControlPlane(), await sandbox.addControlPlane()];
  zone.put({ name, type: "TXT", values: ['"owner"'] });
  zone.put({ name: `api.internal.${sandbox.cluster}`, values: ["10.9.9.9"] });
  zone.put({ name: `below.${name}`, values: ["10.9.9.8"] });
  const otherSets = () => zone.sets.filter((set) => set.name !== `${name}.` || set.type !== "A");
  const othersAtFirst = otherSets();

  const holds = (machines) => until(() => `${sandbox.record()}` === `${addressesOf(machines)}`);
  const writes = () => aws.callsTo("ChangeResourceRecordSets");
  /** Waits until each machine has made the call so many more times. */
  async function calls(action, count, machines = masters) {
    const goals = machines.map((machine) => aws.callsTo(action, machine).length + count);
    await until(() => machines.every((machine, index) => aws.callsTo(action, machine).length >= goals[index]));
  }
  const passes = (count) => calls("ListResourceRecordSets", count);
  /** Gives the states that the set has had since this call. */
  function watch() {
    const seen = zone.history(name).length;
    return () => zone.history(name).slice(seen);
  }
  async function launch(options?) {
    const master = await sandbox.addControlPlane(options);
    masters.push(master);
    master.protokube(...QUICK);
    return master;
  }

  await t.test("simultaneous starts lose no address", async (t) => {
    sandbox.publish("203.0.113.123");
    const states = watch();
    // Writes are refused until all three are up, and then slowed, so that they race.
    const release = aws.inject({ action: "ChangeResourceRecordSets", code: "PriorRequestNotComplete" });
    for (const master of masters) master.protokube(...QUICK);
    await calls("ChangeResourceRecordSets", 1);
    aws.inject({ action: "ChangeResourceRecordSets", delayMs: 500, times: 3 });
    release();
    await holds(masters);
    t.strictSame(
      states().map(({ values }) => values.length),
      [1, 2, 3],
    );
  });

  await t.test("while nothing changes, they only read the record", async (t) => {
    await passes(3);
    const busy = () => aws.callsTo(/^(Change|Describe|ListHosted)/).length;
    const before = busy();
    await passes(5);
    t.equal(busy(), before);
  });

  await t.test("a controller that stops withdraws itself, and returns", async (t) => {
    const [sick, ...others] = masters;
    const states = watch();
    await sick.controller.stop();
    await holds(others);
    await sick.controller.start();
    await holds(masters);
    t.strictSame(
      states().map(({ by }) => by),
      [sick.id, sick.id],
    );
  });

  await t.test("a partition that one side sees changes nothing", async (t) => {
    const [blind, unseen] = masters;
    const states = watch();
    await blind.runs[0].stop();
    cutOff(blind, unseen);
    await blind.protokube(...QUICK).waitForLog(`${unseen.address} does not answer on port 3988: partitioned`);
    await calls("DescribeInstances", 3, [blind]);
    t.strictSame(states(), []);
  });

  await t.test("they share the record with dns-controller", async (t) => {
    const before = writes().length;
    zone.put({ name, ttl: 60, values: addressesOf(masters).reverse() });
    await passes(3);
    t.equal(writes().length, before, "its TTL and order start no fight");
    zone.put({ name, ttl: 60, values: addressesOf(masters.slice(1)) });
    await t.resolves(holds(masters), "a host that it has not yet seen comes back");
    zone.remove(name);
    await t.resolves(holds(masters), "so does a record that it deletes");
  });

  await t.test("a rolling replacement never leaves fewer than two", async (t) => {
    const states = watch();
    for (const state of ["terminated", "stopped", "terminated"]) {
      await masters.shift().terminate(state);
      await launch();
      await t.resolves(holds(masters), `a ${state} instance is replaced`);
    }
    t.equal(states().length, 6, "one write for each departure and each arrival");
    t.ok(states().every(({ values }) => values.length >= 2));
  });

  await t.test("a new master stays while EC2 does not list it", async (t) => {
    const veterans = [...masters];
    const states = watch();
    const late = await sandbox.addControlPlane({ hidden: true });
    const run = late.protokube(...QUICK, `--cluster-id=${sandbox.cluster}`);
    await holds([...veterans, late]);
    await run.waitForLog("EC2_LISTING_PARTIAL");
    await calls("DescribeInstances", 3, veterans);
    t.match(states(), [{ by: late.id }]);
    t.equal(states().length, 1);
  });

  t.strictSame(otherSets(), othersAtFirst, "no other name or type was touched");
  t.ok(
    zone.history(name).every(({ by, values }) => !by || values.length > 0),
    "no master ever emptied the set",
  );
});
