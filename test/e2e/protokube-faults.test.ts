import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Role, until } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../support/sandbox.ts";

const QUICK = ["--dns-update-interval=0.25", "--resync-interval=0.25"];
const CHANGE = "ChangeResourceRecordSets";

t.test("three dual-stack masters with a further name, under Route53's faults", async (t) => {
  const sandbox = await startSandbox(t, { region: "us-gov-east-1" });
  const { aws, cluster, controllerName } = sandbox;
  const api = `api.internal.${cluster}`;
  let { zone } = sandbox;
  const masters = [];
  for (let count = 0; count < 3; count++) masters.push(await sandbox.addControlPlane({ ipv6: true }));
  const cacheOf = ({ stateDir }) => join(stateDir, "zones.json");
  const cachedIds = (master) => JSON.parse(readFileSync(cacheOf(master), "utf8")).zones.map(({ zoneId }) => zoneId);
  const holdsAll = (name) => `${zone.values(name)}` === `${masters.map(({ address }) => address)}`;
  const precreate = () => zone.put({ name: api, values: ["203.0.113.123"] });
  precreate();
  const right = () => until(() => holdsAll(controllerName) && holdsAll(api));

  mkdirSync(masters[0].stateDir);
  writeFileSync(cacheOf(masters[0]), '{"version":1,"zones":[{"rec');
  const flags = ["--dns-update-interval=0.5", "--resync-interval=0.5", "--record=api.internal"];
  const runs = masters.map((master) => master.protokube(...flags));
  const allLog = (pattern) => Promise.all(runs.map((run) => run.waitForLog(pattern)));

  await t.test("each publishes its IPv4 address alone under both names, and a damaged cache is rebuilt", async (t) => {
    await right();
    t.strictSame([zone.values(api, "AAAA"), zone.values(controllerName, "AAAA")], [[], []]);
    t.match(runs[0].stderr, "ZONE_CACHE_DAMAGED");
    t.strictSame(cachedIds(masters[0]), [zone.id, zone.id]);
  });

  await t.test("each joins exactly once after throttling, a busy zone or a lost reply", async (t) => {
    const effects = [{ code: "Throttling" }, { code: "PriorRequestNotComplete" }, { dropReply: true }];
    const [states, writes] = [zone.history(controllerName).length, aws.callsTo(CHANGE).length];
    masters.forEach((instance, index) => aws.inject({ action: CHANGE, instance, times: 1, ...effects[index] }));
    zone.remove(controllerName);
    await right();
    t.equal(
      aws
        .callsTo(CHANGE)
        .slice(writes)
        .filter(({ faulted }) => faulted).length,
      3,
    );
    t.strictSame(
      zone
        .history(controllerName)
        .slice(states)
        .map(({ values }) => values.length),
      [0, 1, 2, 3],
    );
  });

  await t.test("expired credentials are reported, and fresh ones are picked up", async (t) => {
    for (const { imds } of masters) imds.expireCredentials();
    await allLog(/code=\w*CREDENTIALS/);
    zone.remove(controllerName);
    for (const { imds } of masters) imds.rotateCredentials();
    await t.resolves(right());
  });

  await t.test("a zone that is deleted and made again is found, and cached", async (t) => {
    aws.route53.zones.delete(zone.id);
    await allLog("ZONE_GONE");
    zone = aws.route53.addZone({ name: zone.name });
    precreate();
    sandbox.masterRole.zoneIds.add(zone.id);
    await right();
    for (const master of masters) t.strictSame(cachedIds(master), [zone.id, zone.id]);
  });
});

t.test("an alias, a weighted set and a CNAME are reported and left alone, and hold up no other name", async (t) => {
  const sandbox = await startSandbox(t);
  const { zone, cluster } = sandbox;
  const master = await sandbox.addControlPlane();
  zone.put({ name: `alias.${cluster}`, alias: "lb.example.net." });
  zone.put({ name: `weighted.${cluster}`, values: ["10.9.9.9"], setIdentifier: "blue", weight: 1 });
  zone.put({ name: `cname.${cluster}`, type: "CNAME", values: ["lb.example.net."] });
  const run = master.protokube(...QUICK, "--record=alias", "--record=weighted", "--record=cname");
  for (const what of ["an alias", "a set with a routing policy", "a CNAME"]) {
    t.match(await run.waitForLog(`holds ${what}`), "RECORD_CONFLICT");
  }
  await until(() => sandbox.record().includes(master.address));
  t.equal(sandbox.aws.callsTo(CHANGE).length, 1);
  zone.remove(`cname.${cluster}`, "CNAME");
  await t.resolves(
    until(() => zone.values(`cname.${cluster}`).includes(master.address)),
    "a freed name is taken",
  );
});

t.test("AWS calls go through the proxy, and metadata and probes do not", async (t) => {
  const sandbox = await startSandbox(t, { region: "eusc-de-east-1" });
  const [master, peer] = [await sandbox.addControlPlane(), await sandbox.addControlPlane()];
  const { proxy, aws } = sandbox;
  const { hostname, port } = new URL(aws.url);
  const [ec2, route53] = ["ec2.sandbox.invalid", "route53.sandbox.invalid"];
  proxy.hosts.set(ec2, hostname).set(route53, hostname);
  Object.assign(master.env, {
    http_proxy: proxy.url,
    https_proxy: proxy.url,
    AWS_ENDPOINT_URL_EC2: `http://${ec2}:${port}`,
    AWS_ENDPOINT_URL_ROUTE_53: `http://${route53}:${port}`,
  });
  sandbox.publish(peer);
  t.match(await master.protokube("--once").exited, { status: 0 });
  t.strictSame(sandbox.record(), [master.address, peer.address]);
  t.equal(proxy.calls.length, aws.calls.length);
  t.strictSame([...new Set(proxy.calls.map(({ action }) => action))], [`${ec2}:${port}`, `${route53}:${port}`]);
});

t.test("the tags and the master policy of a CloudFormation-era cluster are enough", async (t) => {
  const sandbox = await startSandbox(t, { zone: { private: true } });
  const { aws, cluster, zone } = sandbox;
  aws.route53.addZone({ name: zone.name });
  const route53 = ["ListHostedZones", "GetHostedZone", "ListResourceRecordSets", CHANGE, "GetChange"];
  const role = new Role("masters", ["ec2:DescribeInstances", ...route53.map((action) => `route53:${action}`)]);
  role.zoneIds.add(zone.id);
  const add = (name, kind) =>
    sandbox.addControlPlane({
      role,
      controller: kind === "master" && name === cluster,
      tags: {
        KubernetesCluster: name,
        Name: `${kind}-a.${kind}s.${name}`,
        [`k8s.io/cluster-autoscaler/node-template/label/node-role.kubernetes.io/${kind}`]: "",
        [`k8s.io/role/${kind}`]: "1",
        "kops.k8s.io/instancegroup": `${kind}-a`,
        [`kubernetes.io/cluster/${name}`]: "owned",
      },
    });
  const [master, hung] = [await add(cluster, "master"), await add(cluster, "master")];
  const worker = await add(cluster, "node");
  await hung.controller.stop();
  sandbox.publish(hung, worker, await add("other.example.com", "master"));
  const run = master.protokube(...QUICK);
  await t.resolves(
    until(() => `${sandbox.record()}` === `${[master.address, hung.address, worker.address]}`),
    "another cluster's master goes, and a worker and a silent master stay",
  );
  t.notMatch(run.stderr, "code=");
});

t.test("a read is one call, whatever the zone's size", async (t) => {
  const sandbox = await startSandbox(t);
  const master = await sandbox.addControlPlane();
  for (let index = 0; index < 1000; index++) {
    for (const name of [`a${index}.${sandbox.cluster}`, `z${index}.${sandbox.controllerName}`]) {
      sandbox.zone.put({ name, values: ["10.9.9.9"] });
    }
  }
  sandbox.publish(master);
  t.match(await master.protokube("--once").exited, { status: 0 });
  t.equal(sandbox.aws.callsTo(/ResourceRecordSets/).length, 1);
});
