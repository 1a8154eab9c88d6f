import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { startCluster, startSandbox } from "../support/sandbox.ts";

const QUICK = ["--dns-update-interval=0.1", "--resync-interval=0.3"];
const json = async (run) => ({ ...JSON.parse((await run.exited).stdout), status: (await run.exited).status });

t.test("status shows the zone, the values, each peer and the last good sync, through a fault and a stop", async (t) => {
  const { sandbox, master } = await startCluster(t);
  const sick = await sandbox.addControlPlane({ controller: false });
  sandbox.publish(master, sick);
  t.match(await master.protokube("status").exited, { status: 1, stderr: /STATUS_MISSING/ });
  const daemon = master.protokube(...QUICK);
  const status = () => json(master.protokube("status", "--output=json"));
  await until(() => existsSync(`${master.stateDir}/status.json`));
  const peers = [
    { address: master.address, self: true, answering: true },
    { address: sick.address, answering: false },
  ];
  t.match(await status(), {
    status: 0,
    records: [{ zoneId: sandbox.zone.id, values: sandbox.record(), peers, lastGoodSyncAgeSeconds: Number }],
  });
  t.match(
    (await master.protokube("status").exited).stdout,
    new RegExp(`last good sync .* ago[^]*peer +${sick.address} does not answer`),
  );

  sandbox.masterRole.deny("route53:ListResourceRecordSets");
  const failing = await until(async () => status().then((seen) => seen.status === 1 && seen));
  t.match(failing, { running: true, records: [{ problem: { code: "AWS_DENIED" }, lastGoodSync: String }] });
  await daemon.stop();
  t.match(await status(), { status: 1, running: false });
});

t.test("SIGHUP does not end the daemon, and status knows at once of SIGKILL", async (t) => {
  const { master } = await startCluster(t);
  const daemon = master.protokube(...QUICK);
  await daemon.waitForLog("keeping");
  daemon.signal("SIGHUP");
  await daemon.waitForLog("ignoring SIGHUP");
  await until(async () => (await master.protokube("status").exited).status === 0);
  await daemon.stop("SIGKILL");
  t.match(await json(master.protokube("status", "--output=json")), { status: 1, running: false });
});

t.test("status reads a file that does not name its writer", async (t) => {
  const { master } = await startCluster(t);
  const records = [{ name: "a.example.com", zoneId: "Z1", values: ["10.0.0.1"], peers: [], syncedAt: 0 }];
  mkdirSync(master.stateDir);
  writeFileSync(`${master.stateDir}/status.json`, JSON.stringify({ version: 1, freshUntil: 2 ** 52, records }));
  t.match(await master.protokube("status").exited, { status: 0, stdout: "10.0.0.1" });
});

t.test("doctor names each missing permission with its statement, and changes nothing", async (t) => {
  const { sandbox, master } = await startCluster(t);
  const doctor = () => json(master.protokube("doctor", "--output=json", `--dns-server=${sandbox.dns.address}`));
  const before = structuredClone(sandbox.zone.sets);
  const healthy = await doctor();
  t.same([healthy.status, healthy.checks.filter(({ result }) => result !== "ok")], [0, []]);
  const { Statement } = await json(master.protokube("policy"));
  for (const action of Statement.flatMap(({ Action }) => Action)) {
    sandbox.masterRole.deny(action);
    const report = await doctor();
    t.match(report, { status: 1, firstBroken: action });
    t.match(report.checks.find(({ link }) => link === action).fix, `"Action":["${action}"]`);
    sandbox.masterRole.allow(action);
  }
  sandbox.publish("203.0.113.123");
  t.equal((await doctor()).firstBroken, "record");
  sandbox.publish(master);
  await master.controller.stop();
  t.equal((await doctor()).firstBroken, "port");
  await master.imds.stop();
  t.equal((await doctor()).firstBroken, "IMDS");
  t.same(sandbox.zone.sets, before);
  t.notOk(sandbox.aws.callsTo("ChangeResourceRecordSets").some(({ status }) => status === 200));
  t.notOk(existsSync(master.stateDir));
});

t.test("the policy for a zone id is narrower, and is enough, up to INSYNC", async (t) => {
  const sandbox = await startSandbox(t, { region: "cn-north-1" });
  const master = await sandbox.addControlPlane();
  const zone = `--zone=*/${sandbox.zone.id}`;
  const { Statement } = await json(master.protokube("policy", zone, "--region=cn-north-1"));
  t.same([sandbox.aws.calls, master.imds.calls], [[], []]);
  t.same(Statement[0].Resource, [`arn:aws-cn:route53:::hostedzone/${sandbox.zone.id}`]);
  for (const action of ["route53:ListHostedZones", "route53:GetHostedZone"]) {
    t.notMatch(JSON.stringify(Statement), action);
    sandbox.masterRole.deny(action);
  }
  sandbox.aws.route53.pendingMs = 1000;
  const daemon = master.protokube(zone, ...QUICK);
  await daemon.waitForLog("INSYNC");
  t.notMatch(daemon.stderr, "code=");
  t.ok(sandbox.aws.callsTo("ListResourceRecordSets").length > 2, "the loop went on meanwhile");
});

t.test("--dryrun shows, and --once makes, the removal of a dead peer", async (t) => {
  const { sandbox, master } = await startCluster(t);
  const dead = await sandbox.addControlPlane();
  sandbox.publish(master, dead);
  await dead.terminate();
  t.match(
    (await master.protokube("--dryrun", ...QUICK).exited).stdout,
    `no running instance of the cluster has ${dead.address}`,
  );
  t.equal(sandbox.record().length, 2);
  await master.protokube("--once", ...QUICK).exited;
  t.same(sandbox.record(), [master.address]);
});

t.test("gossip flags are refused with the reason", async (t) => {
  const { master } = await startCluster(t);
  for (const word of ["--gossip=true", "--gossip-protocol=mesh", "--gossip-secret-secondary=hunter2"]) {
    const { status, stderr } = await master.protokube("--containerized=false", word).exited;
    t.match({ status, stderr }, { status: 2, stderr: /gossip is not supported/ });
    t.notMatch(stderr, "hunter2");
  }
  t.match(await master.protokube("--gossip=false", "--once").exited, { status: 0 });
});
