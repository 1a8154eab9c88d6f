import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { DescribeImagesCommand, DescribeInstancesCommand } from "@aws-sdk/client-ec2";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { Lab } from "./support/lab.ts";
import { REGION, startPacker } from "./support/packer.ts";
import { assertBootEnds, assertJoins, startLabCluster } from "./support/scenario.ts";
import { PROJECT, TOOLS } from "./support/tools.ts";
import { userData } from "./support/user-data.ts";

const { home, requests, operate, packer, ec2In, build: bake } = await startPacker(t);
const ec2 = ec2In(REGION);

async function build(t, lab, variables) {
  const { root, machineId, builder, output } = await bake(lab, variables);
  const { Images } = await ec2.send(new DescribeImagesCommand({ ImageIds: [output.match(/ami-\w+/g).at(-1)] }));
  t.match(Images, [{ Name: new RegExp(`^nodeboot-${variables.role ?? "any"}-debian-13-amd64-`) }]);
  const { version, commit } = JSON.parse(readFileSync(`${PROJECT}/dist/build.json`, "utf8"));
  const tags = Object.fromEntries(Images[0].Tags.map(({ Key, Value }) => [Key, Value]));
  t.has(tags, { "nodeboot/version": version, "nodeboot/commit": commit });
  if (variables.user_data) t.has(tags, { "nodeboot/kops-version": "1.36.2", "nodeboot/kubernetes-version": "1.36.1" });
  t.notMatch(
    Object.keys(requests.findLast(({ Action }) => Action === "RunInstances")).join(),
    "VolumeSize",
    "the source image's size is kept",
  );
  const InstanceIds = [/Instance ID: (i-\w+)/.exec(output)[1]];
  const { Reservations } = await ec2.send(new DescribeInstancesCommand({ InstanceIds }));
  t.match(Reservations[0].Instances, [{ State: { Name: "terminated" } }]);
  t.has(
    requests.findLast(({ Action }) => Action === "RunInstances"),
    {
      "MetadataOptions.HttpTokens": "required",
      "BlockDeviceMapping.1.Ebs.Encrypted": "true",
      "BlockDeviceMapping.1.Ebs.VolumeType": "gp3",
    },
  );

  t.match(
    requests.findLast(({ Action }) => Action === "AuthorizeSecurityGroupIngress"),
    { "IpPermissions.1.IpRanges.1.CidrIp": "192.0.2.0/24" },
  );

  t.equal(root.read("/etc/machine-id"), "");
  const traces = ["/var/lib/nodeup/node.json", "/var/lib/kubelet", "/srv/kubernetes", "/opt/kops/conf"];
  traces.push("/var/lib/cloud/instance", "/var/lib/private/protokube", "/var/tmp/nodeboot");
  traces.push("/etc/ssh/ssh_host_ed25519_key");
  t.same(
    traces.filter((path) => root.exists(path)),
    [],
    "the image holds no identity",
  );
  t.same(builder.imds.calls, []);
  return { root, machineId };
}

t.jobs = 2;

t.test(
  "the default image, with assets baked in, boots a worker without a download and without protokube",
  async (t) => {
    const { lab, sandbox, master, worker } = await startLabCluster(t);
    const script = userData(lab, worker);
    const [nodeup_config, user_data] = [`${home}/config.yaml`, `${home}/script`];
    writeFileSync(nodeup_config, sandbox.state.configs.get(worker.group));
    writeFileSync(user_data, script);
    const { root, machineId } = await build(t, lab, { nodeup_config, user_data });
    t.same(master.controller.calls, []);

    const [downloads, packages] = [sandbox.assets.calls.length, root.read("/var/log/apt/history.log")];
    t.match(packages, /^Install: .*logrotate/m);
    const guest = await Container.boot(
      lab,
      await GuestRoot.create(lab, worker, { image: root.layers, userData: script }),
    );
    await assertBootEnds(t, guest);
    await assertJoins(t, guest);
    t.same(sandbox.assets.calls.slice(downloads), []);
    t.equal(guest.root.read("/var/log/apt/history.log"), packages);
    t.not(await guest.sh("cat /etc/machine-id"), machineId);
    t.has(await guest.show("protokube-dns"), { ActiveState: "inactive", ExecMainStartTimestampMonotonic: "0" });
    t.notMatch(await guest.journal("-u protokube-dns -p warning"), /protokube/);

    // The sandbox cannot change an instance's role, so protokube then goes by user data.
    await guest.sh("echo 'InstanceGroupRole: ControlPlane' >/opt/kops/conf/kube_env.yaml");
    await t.resolves(
      guest.until("journalctl -t protokube | grep 'nothing to do'"),
      "a control plane's config starts it",
    );
  },
);

t.test("a worker image has nodeup alone", async (t) => {
  const { root } = await build(t, await Lab.start(t), { role: "worker" });
  t.ok(root.exists("/usr/local/bin/nodeup"));
  t.notOk(root.exists("/usr/local/bin/protokube"));
});

t.test("a control-plane image publishes the record at boot, and leaves kOps's nodeup alone", async (t) => {
  const lab = await Lab.start(t);
  const { root } = await build(t, lab, { role: "control-plane" });
  t.same(lab.sandbox.aws.calls, []);
  const master = await lab.addControlPlane();
  const options = { image: root.layers, address: lab.spareAddress(), userData: userData(lab, await lab.addWorker()) };
  const guest = await Container.boot(lab, await GuestRoot.create(lab, master, options));
  await assertBootEnds(t, guest);
  t.equal(await until(() => lab.sandbox.record()[0], 60_000), master.address);
  t.match(await guest.show("kops-configuration"), {
    Type: "oneshot",
    ExecStart: "/opt/kops/bin/nodeup",
    Result: "success",
  });
});

t.test("the template is valid for every distribution and architecture, and for no other", async (t) => {
  const arm = `${home}/dist-arm64`;
  mkdirSync(arm);
  for (const name of ["nodeup", "protokube"])
    for (const file of [name, `${name}.sha256`]) cpSync(`${PROJECT}/dist/${name}.sha256`, `${arm}/${file}`);
  writeFileSync(`${arm}/build.json`, readFileSync(`${PROJECT}/dist/build.json`, "utf8").replaceAll("amd64", "arm64"));
  for (const distribution of ["ubuntu-22.04", "ubuntu-24.04", "debian-12", "debian-13", "al2023"]) {
    t.match(await packer("validate", { distribution }), "is valid", distribution);
    t.match(await packer("validate", { distribution, arch: "arm64", dist: arm }), "is valid", `${distribution} arm64`);
  }
  await t.rejects(packer("validate", { distribution: "flatcar" }), /The distribution must be/);
  await t.rejects(packer("validate", { role: "bastion" }), /The role must be any, worker or control-plane/);
  t.match(await packer("validate", { instance_profile: "builder", ssh_interface: "session_manager" }), "is valid");
});

t.test("what would fail late is refused before an instance is launched", async (t) => {
  const shared = { ami_users: '["210987654321"]' };
  const refusals = [
    [{ arch: "arm64" }, /nodeup is not an executable for arm64/],
    [shared, /Name your own for us-east-1/],
    [{ ...shared, kms_key_id: "alias/aws/ebs" }, /Name your own for us-east-1/],
    [{ ...shared, kms_key_id: "0a1b2c3d-0000", ami_regions: '["eu-west-1"]' }, /Name your own for eu-west-1/],
    [{ bake_timeout: "0s" }, /must be a duration/],
    [{ ssh_interface: "private_ip", ssh_source_cidrs: "[]" }, /set ssh_source_cidrs/],
    [{ ssh_interface: "session_manager" }, /requires a valid instance profile/],
    [{ images: '["example.com/cni:1"]' }, /need nodeup_config/],
    [{ bake_timeout: "1h; reboot" }, /must be a duration/],
  ];
  for (const [variables, message] of refusals)
    await t.rejects(packer("build", { ...variables, instance_type: "refused.large" }), message);
  t.notOk(requests.some(({ InstanceType }) => InstanceType === "refused.large"));
});

t.test("the manual's variables suit an image in any regions", async (t) => {
  const [, example] = /```hcl\n([^]*?)```/.exec(readFileSync(`${PROJECT}/docs/images.md`, "utf8"));
  const [file, nodeup_config] = [`${home}/ours.pkrvars.hcl`, `${home}/empty.yaml`];
  writeFileSync(file, example);
  writeFileSync(nodeup_config, "");
  for (const region_kms_key_ids of ["{}", '{us-east-1="alias/a",eu-west-1="alias/b",ap-south-1="alias/c"}'])
    for (const ami_regions of ["[]", '["eu-west-1"]', '["us-east-1","us-west-2"]'])
      t.match(await packer("validate", { file, nodeup_config, ami_regions, region_kms_key_ids }), "is valid");
});

t.test("the hash of the inputs covers the units", async (t) => {
  cpSync(`${home}/images`, `${home}/copy/images`, { recursive: true });
  cpSync(`${home}/systemd`, `${home}/copy/systemd`, { recursive: true });
  const ask = `cd copy; echo local.inputs_hash | ${TOOLS}/bin/packer console -var dist=${home}/dist images | tail -n 1`;
  const before = await operate("sh", "-c", ask);
  t.match(before, /^\w{64}$/m);
  t.equal(await operate("sh", "-c", ask), before);
  writeFileSync(`${home}/copy/systemd/needrestart.conf`, "");
  t.not(await operate("sh", "-c", ask), before);
});
