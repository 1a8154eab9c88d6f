import { readFileSync } from "node:fs";
import t from "tap";
import { CODES } from "../../../packages/preflight/src/findings.ts";
import { finds, manifests, run, template } from "./support.ts";

const broken = template((p) => (p.ToController.IpProtocol = "udp"));

t.test("the report gives the code, the place, the consequence and the fix", async (t) => {
  const { status, stdout } = await run({ "stack.json": broken });
  t.equal(status, 1);
  t.match(
    stdout,
    /^error PORT_BLOCKED stack.json: Resources.MasterTemplate.*\n {2}.*3988.*\n {2}consequence: .+\n {2}fix: .+\n\n(shop.example.org\/.*\n){2}\n1 error, 0 warnings, 0 not checked\n$/,
  );
  const forged = template((p) => Object.assign(p.Nodes, { AutoScalingGroupName: "nodes\n\x1b[2Jerror", Tags: [] }));
  t.match((await run({ forged })).stdout, "nodes??[2Jerror");
});

t.test("a file reads the same however it was saved", async (t) => {
  const text = JSON.stringify(broken, null, "\t");
  const lowerKeys = text.replace(/"(Resources|Properties|Type|IpProtocol|Statement|Effect)":/g, (key) =>
    key.toLowerCase(),
  );
  for (const [name, content] of Object.entries({
    "BOM and CRLF": `\uFEFF${text.replaceAll("\n", "\r\n")}`,
    "UTF-16": Buffer.from(`\uFEFF${text}`, "utf16le"),
    "letter case": lowerKeys,
  })) {
    await finds(t, name, { "misnamed.user-data": content }, [/^error PORT_BLOCKED/]);
  }
  await finds(t, "other kinds and empty documents", { kops: `---\n${manifests()}---\nkind: Secret\n---\n` }, [
    /^not checked NOT_READ .*Secret/,
  ]);
  await finds(t, "a macro", { stack: { ...template(), Transform: "AWS::LanguageExtensions" } }, [
    /^not checked NOT_READ stack: Transform/,
  ]);
});

t.test("a file that cannot be read exits 2 with the cause, and the others are still checked", async (t) => {
  const doubled = (depth) =>
    depth ? { "Fn::Sub": ["${a}${a}${a}${a}", { a: doubled(depth - 1) }] } : "x".repeat(1000);
  for (const [content, cause] of [
    ["", /it is empty/],
    ["Dear diary", /it is not a CloudFormation template/],
    ['{"Resources": {\n"a": [}', /not valid YAML or JSON at line 2/],
    [{ Statement: [] }, /--role/],
    [
      template((p) => (p.NodeTemplate.LaunchTemplateData = "text")),
      /Resources.NodeTemplate.Properties.LaunchTemplateData must be a map/,
    ],
    [
      template((p) => delete p.Policy.PolicyDocument.Statement[0].Effect),
      /Statement\[0\].Effect must be Allow or Deny/,
    ],
    [
      manifests(({ cluster }) => (cluster.additionalPolicies = { master: "[{" })),
      /additionalPolicies.master must hold a JSON list/,
    ],
    ["#".repeat(4 * 2 ** 20 + 1), /larger than the limit of 4 MiB/],
    ["[".repeat(100_000), /more than 64 levels/],
    [template((p) => (p.Role.RoleName = doubled(12))), /expand to more than 16 MiB/],
  ]) {
    const { status, stdout, stderr } = await run({ bad: content, good: broken }, "--output=json");
    t.match({ status, stderr }, { status: 2, stderr: cause });
    t.match(JSON.parse(stdout), { errors: 1, unreadable: [{ file: "bad", reason: cause }] });
  }
  t.match(await run({}, "absent.yaml"), { status: 2, stderr: /cannot read absent.yaml: ENOENT/ });
  t.match(await run({}), { status: 2, stderr: "USAGE" });
  t.match(await run({ broken }, "--role=chef"), { status: 2, stderr: "--role must be" });
});

t.test("SARIF gives each finding its rule, level and line", async (t) => {
  const text = manifests(({ nodes }) => (nodes.kubelet = { networkPluginName: "cni" })).replace(
    "cloudProvider: aws",
    "cloudProvider: aws\n  dnsZone: example.net",
  );
  const { status, stdout } = await run({ "my cluster.yaml": text.replaceAll("\n", "\r\n"), bad: "" }, "--output=sarif");
  const {
    version,
    runs: [{ tool, results, invocations }],
  } = JSON.parse(stdout);
  const shown = results.map(({ ruleId, level, locations: [{ physicalLocation }] }) => [
    tool.driver.rules.find(({ id }) => id === ruleId).id,
    level,
    physicalLocation.artifactLocation.uri,
    text.split("\n")[physicalLocation.region.startLine - 1].trim(),
  ]);
  t.same(shown, [
    ["DNS_ZONE_WRONG", "error", "my%20cluster.yaml", "dnsZone: example.net"],
    ["KUBELET_SETTING_REFUSED", "warning", "my%20cluster.yaml", "networkPluginName: cni"],
  ]);
  t.match(
    { status, version, invocations },
    { status: 2, version: "2.1.0", invocations: [{ executionSuccessful: false }] },
  );
});

t.test("the manual lists every code", async (t) => {
  const manual = readFileSync(new URL("../../../docs/preflight.md", import.meta.url), "utf8");
  t.same(manual.match(/(?<=^- `)[A-Z][A-Z\d_]+(?=`)/gm).sort(), Object.keys(CODES).sort());
});
