// From the state stores of several clusters, through Packer, to images that `nodeboot images` calls current.
import { readFileSync, statSync } from "node:fs";
import { DescribeImageAttributeCommand, DescribeImagesCommand, DescribeSubnetsCommand } from "@aws-sdk/client-ec2";
import t from "tap";
import { Lab } from "./support/lab.ts";
import { AMIS, REGION, startPacker } from "./support/packer.ts";
import { storeCluster } from "./support/stored-clusters.ts";

const OTHER_REGION = "eu-west-1";
const OTHER_ACCOUNT = "210987654321";
const aws = await startPacker(t);
const lab = await Lab.start(t);

const nodeboot = (...args) =>
  aws.operate("dist/nodeboot", "images", ...args).then(
    (stdout) => ({ code: 0, stdout }),
    (error) => error,
  );
const report = async (...args) => {
  const { code, stdout } = await nodeboot(...args, "--output=json");
  return { code, ...JSON.parse(stdout) };
};
const namesOf = ({ groups }) => groups.map(({ cluster, name }) => `${cluster[0]}/${name}`).join(" ");
const withHello = (config) => (config.packages = ["hello"]);

const a = await storeCluster(lab, aws, { bucket: "one", name: "a.example.com" });
await a.group("control-plane", { role: "Master" });
await a.group("nodes");
await a.group("batch", { edit: (config) => (config.KubeletConfig.maxPods = 20) });
await a.group("tools", { edit: withHello });
await a.group("arm", { image: AMIS.debianArm[0] });
const b = await storeCluster(lab, aws, { bucket: "two", name: "b.example.com", region: OTHER_REGION });
await b.group("nodes", { edit: (config) => (config.warmPoolImages = ["example.com/cni:1"]) });
await b.group("karpenter", { karpenter: true, image: `debian/${AMIS.debian[2]}` });
await b.group("tools", { edit: withHello });
const STORES = ["s3://one", "s3://two/"];

await t.test("eight groups of two clusters need three images, and nothing but reads", async (t) => {
  aws.requests.length = 0;
  const { code, images, notCovered } = await report(...STORES, "s3://one/a.example.com");
  t.same([code, notCovered], [0, []]);
  t.same(images.map(namesOf), ["a/arm", "a/batch a/control-plane a/nodes b/karpenter b/nodes", "a/tools b/tools"]);
  t.match(images[1], {
    ...{ arch: "amd64", distribution: "debian-13", kubernetesVersion: "1.36.1", kopsVersion: "1.36.2" },
    ...{ regions: [REGION, OTHER_REGION], bakedFrom: "a.example.com/control-plane" },
    pulledAtBoot: ["example.com/cni:1"],
    groups: [{ state: "not-adopted", ami: AMIS.debian[0] }],
  });
  const variables = JSON.parse(readFileSync(images[1].variablesFile, "utf8"));
  t.match(readFileSync(variables.nodeup_config, "utf8"), "ControlPlaneConfig");
  t.match(readFileSync(variables.user_data, "utf8"), "InstanceGroupRole: ControlPlane");
  for (const path of [variables.nodeup_config, variables.user_data]) t.equal(statSync(path).mode & 0o777, 0o600);
  t.same(
    aws.requests.filter(
      ({ method, path, Action }) => /pki|secrets/.test(path) || !/^(GET|Describe)/.test(Action ?? method),
    ),
    [],
  );
  t.match(await nodeboot(...STORES), { stdout: /^3 images for 8 groups in 2 clusters\n[^]*packer build -var-file=/ });
  t.equal((await report(...STORES, "--cluster=b.example.com")).images.length, 2);
  t.same(JSON.parse(readFileSync(images[1].variablesFile, "utf8")), variables, "a narrower run leaves these alone");
});

await t.test("an image is baked from the mirrors that most of its groups use", async (t) => {
  const d = await storeCluster(lab, aws, { bucket: "mirrors", name: "d.example.com" });
  const mirrored = ({ Assets }) =>
    (Assets.amd64 = Assets.amd64.map((asset) => asset.replace(/@http:..[^/]+/, "@https://private.example.com")));
  await d.group("a-private", { role: "Master", edit: mirrored });
  await d.group("b");
  await d.group("c");
  t.match((await report("s3://mirrors")).images, { length: 1, 0: { bakedFrom: "d.example.com/b" } });
});

await t.test("what it cannot cover is named, and the rest is reported", async (t) => {
  const c = await storeCluster(lab, aws, { bucket: "three", name: "c.example.com" });
  await c.group("hardened", { image: AMIS.hardened[0] });
  await c.group("rocky", { image: AMIS.rocky[0] });
  await c.group("gossip", { edit: (config) => (config.usesLegacyGossip = true) });
  await c.group("half-updated");
  await c.put("igconfig/node/half-updated/nodeupconfig.yaml", "ClusterName: c.example.com\n");
  await c.put("instancegroup/new", "spec: {role: Node}");
  await c.put("instancegroup/torn", "spec: [");
  await c.group("nodes");
  const { code, images, notCovered } = await report("s3://three", "s3://no-such-bucket");
  t.same([code, images.map(namesOf)], [1, ["c/nodes"]]);
  t.match(notCovered, [
    { what: "c.example.com/gossip", why: /usesLegacyGossip/ },
    { what: "c.example.com/half-updated", why: /another config/ },
    { what: "c.example.com/hardened", why: /--distribution/ },
    { what: "c.example.com/new", why: /kops update cluster/ },
    { what: "c.example.com/rocky", why: /rocky 9/ },
    { what: "c.example.com/torn", why: /not valid/ },
    { what: "s3://no-such-bucket/", why: /NoSuchBucket/ },
  ]);

  const [hardened, stock] = (await report("s3://three", "--distribution=debian-13")).images;
  t.same([namesOf(hardened), namesOf(stock)], ["c/hardened", "c/nodes"], "an image of your own stays the base");
  t.has(JSON.parse(readFileSync(hardened.variablesFile, "utf8")), { source_ami: AMIS.hardened[0] });
  for (const args of [[], ["bucket"], ["s3://one", "--wait=1m"], ["s3://one", "--cluster=none"]])
    t.match(await nodeboot(...args), { code: 2, stderr: "USAGE" }, args.join(" "));
});

/** Notes the bake's command line, and links to its inputs, so that their blocks can be read once they are deleted. */
const SPY_ON_BAKE = `mkdir /var/tmp/spy; cd /var/tmp/spy
until pgrep --list-full --full '^/usr/local/bin/nodeup bake' >command; do sleep 0.1; done
ln ../nodeboot/{nodeupconfig.yaml,user-data} .`;

await t.test("Packer bakes distinct, tagged and shared images from those variables", async (t) => {
  const [, plain, tools] = (await report(...STORES)).images;
  const [{ SubnetId }] = (await aws.ec2In(REGION).send(new DescribeSubnetsCommand())).Subnets;
  const common = {
    ...{ tags: '{team="platform"}', ami_users: `["${OTHER_ACCOUNT}"]`, kms_key_id: "alias/images" },
    ...{ region_kms_key_ids: `{${OTHER_REGION}="alias/copies"}`, instance_type: "m6i.large" },
    ...{ subnet_id: SubnetId, ssh_interface: "public_ip", bake_timeout: "45m" },
  };
  const [first, second] = await Promise.all(
    [plain, tools].map(({ variablesFile: file }) => aws.build(lab, { file, ...common }, SPY_ON_BAKE)),
  );
  t.match(first.root.read("/var/tmp/spy/command"), "--task-timeout=45m");
  for (const name of ["nodeupconfig.yaml", "user-data"])
    t.match(first.root.read(`/var/tmp/spy/${name}`), /^\0+$/, `the blocks of ${name} are overwritten`);
  t.same([first.root.exists("/usr/bin/hello"), second.root.exists("/usr/bin/hello")], [false, true]);
  t.has(
    aws.requests.findLast(({ Action }) => Action === "RunInstances"),
    { InstanceType: "m6i.large", "NetworkInterface.1.AssociatePublicIpAddress": "true" },
  );

  const { builds } = JSON.parse(readFileSync(`${aws.home}/nodeboot-manifest.json`, "utf8"));
  for (const key of ["name", "inputs-hash", "contents"]) t.not(builds[0].custom_data[key], builds[1].custom_data[key]);
  const amis = {};
  for (const { artifact_id, custom_data: facts } of builds) {
    t.match(facts, { "kops-version": "1.36.2", "kubernetes-version": "1.36.1", "inputs-hash": /^\w{64}$/ });
    const byRegion = Object.fromEntries(artifact_id.split(",").map((entry) => entry.split(":")));
    t.same(Object.keys(byRegion).sort(), [OTHER_REGION, REGION]);
    amis[plain.name.endsWith(facts.contents) ? "plain" : "tools"] = byRegion;
    for (const [region, ImageId] of Object.entries(byRegion)) {
      const ec2 = aws.ec2In(region);
      const [{ Name, Tags }] = (await ec2.send(new DescribeImagesCommand({ ImageIds: [ImageId] }))).Images;
      t.equal(Name, facts.name);
      t.has(Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value])), {
        team: "platform",
        ...Object.fromEntries(
          ["kops-version", "kubernetes-version", "inputs-hash"].map((key) => [`nodeboot/${key}`, facts[key]]),
        ),
      });
      const shared = await ec2.send(new DescribeImageAttributeCommand({ ImageId, Attribute: "launchPermission" }));
      t.match(shared.LaunchPermissions, [{ UserId: OTHER_ACCOUNT }]);
    }
  }

  await t.test("a group on its image is current, until it needs another kubelet or another package", async (t) => {
    const states = async () => {
      const { code, images } = await report(...STORES);
      const groups = images.flatMap(({ groups }) => groups).filter(({ state }) => state !== "not-adopted");
      return [code, ...groups.map(({ cluster, name, state }) => `${cluster[0]}/${name} ${state}`).sort()];
    };
    await a.group("nodes", { image: amis.plain[REGION] });
    await b.group("tools", { image: amis.tools[OTHER_REGION], edit: withHello });
    t.same(await states(), [0, "a/nodes current", "b/tools current"]);

    const kubelet = lab.sandbox.assets.add("/v1.36.2/bin/linux/amd64/kubelet", "a newer kubelet").reference;
    await a.group("nodes", { image: amis.plain[REGION], edit: ({ Assets }) => (Assets.amd64[0] = kubelet) });
    await a.group("batch", { image: amis.plain[REGION] });
    await b.group("tools", { image: amis.plain[OTHER_REGION], edit: withHello });
    t.same(await states(), [1, "a/batch current", "a/nodes stale", "b/tools stale"]);
  });
});
