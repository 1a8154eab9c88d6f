import t from "tap";
import { userDataScript } from "../../support/user-data.ts";
import { finds, run, verdicts } from "./support.ts";
import { base64, eksResources, kopsResources, later, nodeConfig, plan, policy, state } from "./terraform-plans.ts";

t.jobs = 2;
const inModule = (resources) => plan({ "module.cluster": { resources } });

for (const [form, print] of Object.entries({ plan, state, inModule })) {
  t.test(`a cluster of kOps's (${form})`, async (t) => {
    const check = (name, edit, expected) => finds(t, name, { "tf.json": print(kopsResources(edit)) }, expected);
    await check("sound", undefined, []);
    await check("a port", (r) => (r["aws_security_group_rule.in"].to_port = 443), [
      /^error PORT_BLOCKED tf.json: \S*aws_launch_template.masters network_interfaces\[0\].security_groups.*3988/,
    ]);
    await check("no way out", (r) => (r["aws_security_group.nodes"].egress = []), [
      /^error PORT_BLOCKED.* out to/,
      /^error PORT_BLOCKED.* out to/,
    ]);
    await check(
      "an action",
      (r) => (r["aws_iam_policy.keeper"].policy = policy().replace("ListHostedZones", "Other")),
      [/^error IAM_ACTION_MISSING .*route53:ListHostedZones/],
    );
    await check("a tag", (r) => r["aws_autoscaling_group.nodes"].tag.pop(), [
      /^error TAG_MISSING .*instance group tag/,
    ]);
    await check("a volume", (r) => (r["aws_launch_template.nodes"].block_device_mappings[0].ebs[0].iops = 90_000), [
      /^error VOLUME_INVALID .*90000 IOPS =>/,
      /^error VOLUME_INVALID .*on 20 GiB/,
    ]);
    await check(
      "user data",
      (r) => (r["aws_launch_template.nodes"].user_data = base64("#!/bin/sh\n".padEnd(16_385, "#"))),
      [/^error USER_DATA_TOO_LARGE .* user_data: .*16385 bytes/],
    );
  });

  t.test(`a cluster of EKS's (${form})`, async (t) => {
    const check = (name, edit, expected) => finds(t, name, { "tf.json": print(eksResources(edit)) }, expected);
    const withData = (text) => (r) => (r["aws_launch_template.own"].user_data = base64(text));
    await check("sound, with none of kOps's tags", undefined, []);
    await check("no entry", (r) => delete r["aws_eks_access_entry.own"], [
      /^error ACCESS_ENTRY_MISSING .*own, the role of workers.*EC2_LINUX/,
    ]);
    await check("the default type", (r) => delete r["aws_eks_access_entry.own"].type, [
      /^error ACCESS_ENTRY_WRONG .*STANDARD.*needs EC2_LINUX/,
    ]);
    await check("named by id", withData(nodeConfig("  featureGates: { InstanceIdNodeName: true }")), [
      /^error ACCESS_ENTRY_WRONG .*needs EC2 /,
    ]);
    await check(
      "aws-auth may map it",
      (r) => (
        delete r["aws_eks_access_entry.own"],
        (r["aws_eks_cluster.shop"].access_config[0].authentication_mode = "API_AND_CONFIG_MAP")
      ),
      [/^not checked ACCESS_ENTRY_MISSING .*aws-auth/],
    );
    await check(
      "a managed group with the same role has made the entry",
      (r) => (
        delete r["aws_eks_access_entry.own"],
        (r["aws_eks_node_group.managed"].node_role_arn = later("aws_iam_role.own.arn"))
      ),
      [],
    );
    await check("no cidr", withData(nodeConfig("", "")), [/^error NODE_CONFIG_INVALID .*lacks spec.cluster.cidr/]);
  });
}

t.test("references cross modules, and what is known only after apply is not checked", async (t) => {
  const split = (edit) => {
    const { "aws_security_group.nodes": group, "aws_security_group_rule.in": rule, ...rest } = kopsResources(edit);
    rest["aws_launch_template.nodes"].network_interfaces[0].security_groups = later("module.network.group");
    return plan({
      ...rest,
      "module.network": {
        inputs: { target: later("aws_security_group.masters.id") },
        outputs: { group: later("aws_security_group.nodes.id") },
        resources: {
          "aws_security_group.nodes": group,
          "aws_security_group_rule.in": { ...rule, security_group_id: later("var.target") },
        },
      },
    });
  };
  await finds(t, "sound", { plan: split() }, []);
  await finds(t, "a port", { plan: split((r) => (r["aws_security_group_rule.in"].to_port = 443)) }, [
    /^error PORT_BLOCKED/,
  ]);
  const check = (name, edit, expected) => finds(t, name, { plan: plan(kopsResources(edit)) }, expected);
  await check("a local", (r) => (r["aws_security_group_rule.in"].source_security_group_id = later("local.group")), [
    /^not checked PORT_BLOCKED/,
    /^not checked PORT_BLOCKED/,
  ]);
  await check("a policy", (r) => (r["aws_iam_policy.keeper"].policy = later("data.aws_iam_policy_document.it.json")), [
    /^not checked IAM_ACTION_MISSING/,
  ]);
  await check("user data", (r) => (r["aws_launch_template.nodes"].user_data = later("local.script")), [
    /^not checked NODE_LABEL_REFUSED .*after apply/,
  ]);
  await check(
    "tags of a dynamic block",
    (r) => (r["aws_autoscaling_group.nodes"].tag = later()),
    Array(3).fill(/^not checked TAG_MISSING/),
  );
});

t.test("a verdict names the error that stops a group", async (t) => {
  const blocked = plan(kopsResources((r) => (r["aws_security_group_rule.in"].to_port = 443)));
  t.match(await verdicts({ blocked }), [/^masters: not checked/, /^nodes: will not join: .*3988.*\(PORT_BLOCKED\)/]);
});

t.test("a template that holds kOps's script", async (t) => {
  const boot = `CloudProvider: aws\nInstanceGroupName: nodes\nInstanceGroupRole: Node\nNodeupConfigHash: ${"A".repeat(43)}=\nConfigServer: { servers: ["https://a"], CACertificates: "-----BEGIN CERTIFICATE-----" }\n`;
  const script = userDataScript(boot);
  const ALONE = /^not checked CONFIG_HASH_MISMATCH/;
  const check = (name, user_data, expected, iam_instance_profile = [{ name: "nodes" }]) =>
    finds(
      t,
      name,
      {
        plan: plan(
          kopsResources((r) => Object.assign(r["aws_launch_template.nodes"], { user_data, iam_instance_profile })),
        ),
      },
      expected,
    );
  await check("sound", base64(script), [ALONE]);
  await check("raw", script, [/^error USER_DATA_INVALID .*not in base64/, /^not checked NODE_LABEL/]);
  await check("CRLF", base64(script.replaceAll("\n", "\r\n")), [ALONE, /^error USER_DATA_INVALID .*CRLF/]);
  await check("another group's", base64(script.replace("Name: nodes", "Name: other")), [
    ALONE,
    /^error TAG_MISSING .*that of other/,
  ]);
  await check("no profile", base64(script), [ALONE, /^error PROFILE_MISSING/], []);
});

t.test("an old plan beside a new one", async (t) => {
  const files = {
    new: plan(kopsResources((r) => (r["aws_security_group_rule.in"].to_port = 443))),
    old: plan(kopsResources()),
  };
  t.match(await run(files), {
    status: 1,
    stdout: /DEFINED_TWICE old[^]*nodes: not checked: its cluster is defined twice/,
  });
});

t.test("the provider's region settles the partition", async (t) => {
  const whole = plan(eksResources((r) => (r["aws_eks_cluster.shop"].role_arn = "arn:aws-cn:iam::1:role/a")));
  whole.configuration.provider_config = { aws: { expressions: { region: { constant_value: "us-east-1" } } } };
  await finds(t, "China's", { whole }, [/^error PARTITION_MISMATCH .*role_arn/]);
});

t.test("machines that are nobody's nodes get no rule of a cluster's", async (t) => {
  const worker = { metadata_options: [{ http_endpoint: "disabled" }], user_data: "0".repeat(40) };
  await finds(t, "a worker of some queue", { plan: plan({ "aws_instance.worker": worker }) }, [
    /^not checked TAG_MISSING .*nothing says/,
  ]);
  await finds(t, "no machine", { plan: plan({ "aws_sqs_queue.jobs": {} }) }, [/^not checked NOT_READ .*no resource/]);
});

t.test("a plan may be larger than other files", async (t) => {
  await finds(t, "5 MiB", { plan: { ...plan(kopsResources()), padding: "x".repeat(5 * 2 ** 20) } }, []);
});

t.test("Terraform's other files say which command to run", async (t) => {
  for (const [name, content] of Object.entries({
    "main.tf": "",
    source: '# nodes\nresource "aws_instance" "a" {\n}\n',
    "terraform.tfstate": { version: 4, terraform_version: "1.11.4", lineage: "a", resources: [] },
    tfplan: "PK\x03\x04",
    cut: JSON.stringify(plan(kopsResources())).slice(0, -9),
  }))
    t.match(await run({ [name]: content }), { status: 2, stderr: /terraform show -json/ }, name);
});
