import { until } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../support/sandbox.ts";

t.test("it removes a terminated peer, keeps a running one, and follows its own controller", async (t) => {
  const sandbox = await startSandbox(t);
  const master = await sandbox.addControlPlane();
  const peer = await sandbox.addControlPlane({ oldTags: true });
  const hung = await sandbox.addControlPlane({ controller: false });
  const dead = await sandbox.addControlPlane();
  sandbox.aws.ec2.instancesPerPage = 1;
  sandbox.publish(peer, hung, dead);
  await dead.terminate();
  const holds = (...machines) => until(() => `${sandbox.record()}` === `${machines.map(({ address }) => address)}`);

  master.protokube("--dns-update-interval=0.1");
  await t.resolves(holds(master, peer, hung));
  await master.controller.stop();
  await t.resolves(holds(peer, hung));
  await master.controller.start();
  await t.resolves(holds(master, peer, hung));
});

for (const bareBatchErrors of [false, true]) {
  t.test(`a lost swap is read again (bare error document: ${bareBatchErrors})`, async (t) => {
    const sandbox = await startSandbox(t);
    const [master, peer] = [await sandbox.addControlPlane(), await sandbox.addControlPlane()];
    sandbox.aws.route53.bareBatchErrors = bareBatchErrors;
    const peerWritesFirst = () => (sandbox.publish(peer), true);
    sandbox.aws.inject({ action: "ChangeResourceRecordSets", times: 1, when: peerWritesFirst, delayMs: 1 });
    t.match(await master.protokube("--once").exited, { status: 0 });
    t.strictSame(sandbox.record(), [master.address, peer.address]);
  });
}

t.test("it pages to this VPC's private zone, and leaves an alias alone while keeping another name", async (t) => {
  const sandbox = await startSandbox(t);
  const master = await sandbox.addControlPlane({ ipv6: true });
  const { route53 } = sandbox.aws;
  const zone = route53.addZone({ name: sandbox.zone.name, private: true });
  sandbox.masterRole.zoneIds.add(zone.id);
  route53.zonesPerPage = route53.setsPerPage = 1;
  const api = `api.${sandbox.cluster}`;
  zone.put({ name: api, alias: "lb.example.net." });
  zone.put({ name: sandbox.controllerName, values: ["203.0.113.123"] });
  zone.put({ name: sandbox.controllerName, type: "AAAA", values: ["fd00:dead:add::"] });

  const { status, stderr } = await master.protokube("--once", "--record=api").exited;
  t.equal(status, 0);
  t.match(stderr, "holds an alias");
  t.notMatch(stderr, /code=|delete/);
  t.strictSame(zone.values(api, "AAAA"), []);
  t.equal(zone.history(api).length, 1);
  t.strictSame(zone.values(sandbox.controllerName), [master.address]);
  t.strictSame(zone.values(sandbox.controllerName, "AAAA"), [master.ipv6]);
  t.strictSame(sandbox.record(), []);
});

t.test("a dual-stack instance publishes only the family that the cluster's records use", async (t) => {
  const sandbox = await startSandbox(t);
  const master = await sandbox.addControlPlane({ ipv6: true });
  const published = async () => (await master.protokube("--once").exited, [sandbox.record(), sandbox.record("AAAA")]);
  sandbox.publish("203.0.113.123");
  t.strictSame(await published(), [[master.address], []]);
  sandbox.publish("fd00:dead:add::");
  t.strictSame(await published(), [[], [master.ipv6]]);
  sandbox.publish();
  sandbox.zone.put({ name: `api.internal.${sandbox.cluster}`, type: "AAAA", values: ["fd00:dead:add::"] });
  t.strictSame(await published(), [[], [master.ipv6]], "a missing set follows api.internal");
});

t.test("no address of a running instance is removed, whatever its role or kind", async (t) => {
  const sandbox = await startSandbox(t);
  const [master, worker, dead] = [
    await sandbox.addControlPlane(),
    await sandbox.addWorker(),
    await sandbox.addControlPlane(),
  ];
  const [external, secondary] = ["public", "secondary"].map((_, index) =>
    worker.address.replace(/\d+$/, `${201 + index}`),
  );
  worker.instance.publicIpv4 = external;
  worker.instance.interfaces[0].ipv4s.push(secondary);
  sandbox.publish(master, worker, external, secondary, dead);
  await dead.terminate();
  await master.protokube("--once", "--dns-update-interval=0.1").exited;
  t.strictSame(sandbox.record(), [master.address, worker.address, external, secondary].sort());
});

t.test("it outlasts refused metadata, EC2's lag, throttling, stale credentials and a lost reply", async (t) => {
  const sandbox = await startSandbox(t);
  const master = await sandbox.addControlPlane({ hidden: true });
  master.imds.inject({ action: "api/token", status: 403, times: 1 });
  sandbox.aws.inject({ action: "ListHostedZones", code: "Throttling", times: 1 });
  sandbox.aws.inject({ action: "ListResourceRecordSets", code: "ExpiredToken", times: 1 });
  sandbox.aws.inject({ action: "ChangeResourceRecordSets", dropReply: true, times: 1 });
  const run = master.protokube();
  await run.waitForLog("CLUSTER_UNKNOWN");
  master.instance.hidden = false;
  await run.waitForLog("keeping");
  t.strictSame(run.stderr.match(/(?<=code=)\w+/g), [
    "IMDS_REFUSED",
    "CLUSTER_UNKNOWN",
    "AWS_THROTTLED",
    "AWS_CREDENTIALS_REFUSED",
    "AWS_UNREACHABLE",
  ]);
  t.strictSame(sandbox.record(), [master.address]);
  t.equal(sandbox.aws.callsTo("ChangeResourceRecordSets").length, 1);
});
