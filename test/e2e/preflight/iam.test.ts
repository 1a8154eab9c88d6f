import t from "tap";
import { startSandbox } from "../../support/sandbox.ts";
import { finds, manifests, template } from "./support.ts";

const ROLE = "--role=control-plane";
const allow = (Action, Resource = "*", more = {}) => ({ Effect: "Allow", Action, Resource, ...more });
const deny = (Action, Resource = "*", more = {}) => ({ ...allow(Action, Resource, more), Effect: "Deny" });
const policy = (...Statement) => ({ policy: { Version: "2012-10-17", Statement } });
const zone = (id: string, partition = "aws") => `arn:${partition}:route53:::hostedzone/${id}`;
const lacks = (action: string) =>
  new RegExp(`^error IAM_ACTION_MISSING .* is not allowed \\w+:${action}.* => add to .*${action}`);
const ON_ZONE = ["GetHostedZone", "ListResourceRecordSets", "ChangeResourceRecordSets"];
const ELSEWHERE = allow(["route53:ListHostedZones", "route53:GetChange", "ec2:Describe*"]);

t.test("a policy document", async (t) => {
  const check = (name, files, expected, ...flags) => finds(t, name, files, expected, ROLE, ...flags);
  await check("wildcards, in any case", policy(allow(["ROUTE53:*", "ec2:Describe?nstances"])), []);
  await check("a near miss", policy(allow(["route53:*", "ec2:DescribeInstance"])), [lacks("DescribeInstances")]);
  await check("NotAction", policy({ Effect: "Allow", NotAction: "route53:List*Zones", Resource: "*" }), [
    lacks("ListHostedZones"),
  ]);
  await check("Deny wins", policy(allow("*"), deny("route53:Change*")), [
    /^error .*Statement\[1\]: .*denies .*ChangeResourceRecordSets/,
  ]);
  await check("Deny with NotAction", policy(allow("*"), { Effect: "Deny", NotAction: "route53:*", Resource: "*" }), [
    /^error .*denies .*ec2:DescribeInstances/,
  ]);
  await check(
    "listing zones cannot be granted on one",
    policy(allow("route53:*", [zone("*"), "arn:aws:route53:::change/*"]), allow("ec2:*")),
    [lacks("ListHostedZones")],
  );
  const condition = { Condition: { Bool: { "aws:SecureTransport": "false" } } };
  await check("a condition", policy(allow("*"), deny("ec2:*", "*", condition)), [
    /^not checked .*ec2:DescribeInstances depends on a condition/,
  ]);

  const onOneZone = policy(ELSEWHERE, allow("route53:*", zone("ZONE1")));
  await check("one zone, and none known", onOneZone, [/^not checked .*give --zone/]);
  await check("the right zone", onOneZone, [], "--zone=example.org/ZONE1");
  await check("another zone", onOneZone, ON_ZONE.slice(1).map(lacks), "--zone=ZONE2");
  await check(
    "NotResource",
    policy(allow("*"), { Effect: "Deny", Action: "route53:Change*", NotResource: zone("ZONE1") }),
    [/^error .*denies/],
    "--zone=ZONE2",
  );
  await check(
    "the zone from a manifest",
    { ...onOneZone, kops: manifests(({ cluster }) => (cluster.dnsZone = "ZONE2")) },
    ON_ZONE.map(lacks),
  );
  await check(
    "two policies of one role",
    { a: policy(allow("ec2:*")).policy, b: { PolicyVersion: { Document: { Statement: allow("route53:*") } } } },
    [],
  );
  await check("many stars", policy(allow(`${"*r".repeat(40)}x`), allow("*")), []);
  await finds(t, "a worker needs nothing", policy(deny("*")), [], "--role=node");
});

t.test("what `protokube policy` prints passes, and every action in it is needed", async (t) => {
  const master = await (await startSandbox(t)).addControlPlane();
  for (const flags of [[], ["--zone=*/ZONE1"]]) {
    const { stdout } = await master.protokube("policy", ...flags).exited;
    await finds(t, `with ${flags.length} flags`, { policy: stdout }, [], ROLE, ...flags);
    for (const [, action] of stdout.matchAll(/"(?:route53|ec2):(\w+)"/g)) {
      await finds(t, action, { policy: stdout.replace(`:${action}"`, ':Other"') }, [lacks(action)], ROLE, ...flags);
    }
  }
});

t.test("a template's role", async (t) => {
  const check = (name, edit, expected) => finds(t, name, { stack: template(edit) }, expected);
  const statements = ({ Policy }) => Policy.PolicyDocument.Statement;
  const dropListing = (properties) => statements(properties)[0].Action.shift();
  await check("sound", undefined, []);
  await check("the founding incident", dropListing, [
    /^error IAM_ACTION_MISSING stack: Resources.Policy: masters.shop.example.org is not allowed route53:ListHostedZones/,
  ]);
  await check("another zone", (p) => (p.ApiRecord.HostedZoneId = "ZOTHER"), ON_ZONE.map(lacks));
  await check(
    "an inline policy",
    (p) => (dropListing(p), (p.Role.Policies = [{ PolicyDocument: { Statement: allow("route53:List*") } }])),
    [],
  );
  await check(
    "a policy that is not here",
    (p) => (dropListing(p), (p.Role.ManagedPolicyArns = ["arn:aws:iam::1:policy/dns"])),
    [/^not checked .*ListHostedZones depends on .*policy\/dns/],
  );
  await check(
    "a profile that is not here",
    (p) => (p.MasterTemplate.LaunchTemplateData.IamInstanceProfile = { Name: "theirs" }),
    [/^not checked .*--role/],
  );
  await check(
    "a boundary",
    (p, { Resources }) => {
      p.Role.PermissionsBoundary = { Ref: "Boundary" };
      Resources.Boundary = {
        Type: "AWS::IAM::ManagedPolicy",
        Properties: { PolicyDocument: { Statement: allow("route53:*") } },
      };
    },
    [lacks("DescribeInstances")],
  );
  const rolesAlone = (p, { Resources }) => {
    dropListing(p);
    for (const name of ["Masters", "MasterTemplate", "Nodes", "NodeTemplate"]) delete Resources[name];
  };
  await check("a stack of roles alone", rolesAlone, [lacks("ListHostedZones")]);
  const byParameter = (p, whole) => {
    whole.Parameters = { Zone: { Type: "String" } };
    statements(p)[1].Resource = { "Fn::Sub": "arn:${AWS::Partition}:route53:::hostedzone/${Zone}" };
  };
  await check("an unresolved zone", byParameter, [/^not checked .*ChangeResourceRecordSets depends on/]);
  await check(
    "one unresolved zone in both places",
    (p, whole) => (byParameter(p, whole), (p.ApiRecord.HostedZoneId = { Ref: "Zone" })),
    [],
  );
});

t.test("a kOps cluster's role", async (t) => {
  const denying = ({ cluster }) =>
    (cluster.additionalPolicies = { master: JSON.stringify([deny("route53:ListHostedZones")]) });
  await finds(t, "sound", { kops: manifests() }, []);
  await finds(t, "a Deny", { kops: manifests(denying) }, [
    /^error .*spec.additionalPolicies.master\[0\]: .*ListHostedZones/,
  ]);
  await finds(
    t,
    "no DNS",
    { kops: manifests((specs) => (denying(specs), (specs.cluster.topology = { dns: { type: "None" } }))) },
    [],
  );
  await finds(t, "its own profile", { kops: manifests(({ master }) => (master.iam = { profile: "theirs" })) }, [
    /^not checked IAM/,
  ]);
});
