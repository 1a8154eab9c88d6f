import { notChecked } from "../../findings.ts";
import { type Group, mergeModels, type Model, type Region, type Volume } from "../../model.ts";
import { isUnknown } from "../../unknown.ts";
import type { Field } from "../field.ts";
import { fromBase64, readUserData } from "../user-data.ts";
import { readGroup, subnetOf } from "./groups.ts";
import { findLaunches, type Launch } from "./launches.ts";
import { apiTargetGroups, readFirewall } from "./network.ts";
import { factsOf, readKeeperRole, rolesNamedByKops } from "./roles.ts";
import { Catalogue, type Resource, Stack } from "./stacks.ts";

/** Reads the templates together, since one may hold the security groups or the role of another's instances. */
export async function readTemplates(
  templates: readonly Field[],
  parameters: ReadonlyMap<string, string>,
): Promise<Model> {
  const stacks: Stack[] = [];
  for (const template of templates) stacks.push(new Stack(template, stacks, parameters));
  const catalogue = new Catalogue(stacks.flatMap((stack) => stack.evaluateResources()));
  const firewalls = mergeModels(catalogue.all.map((resource) => readFirewall(resource, catalogue)));
  const fromKubeAws = new Set(
    templates.filter((template) => template.get("Description").text?.startsWith("kube-aws")).map(({ file }) => file),
  );

  const launched = await Promise.all(
    findLaunches(catalogue).map(async (launch) => {
      const group = readGroup(launch, catalogue, fromKubeAws.has(launch.owner.whole.file));
      const { cluster } = group;
      const facts = {
        ...(cluster ? factsOf(cluster, catalogue) : { name: undefined }),
        apiTargetGroups: apiTargetGroups(launch.owner, group, firewalls.firewall, catalogue),
      };
      return mergeModels([{ groups: [group], clusters: [facts] }, ...(await readLaunch(launch, group, catalogue))]);
    }),
  );
  const groups = launched.flatMap((part) => part.groups);
  return mergeModels([
    firewalls,
    ...launched,
    ...(launched.some(({ keeperRoles }) => keeperRoles.length > 0) ? [] : rolesNamedByKops(catalogue)),
    ...catalogue.all.map(readAlone),
    ...stacks.map(({ template, imports }) => ({
      imports,
      regions: [regionOf(template, catalogue, groups, parameters)],
      findings: [
        template.get("Transform"),
        ...template
          .get("Resources")
          .entries()
          .flatMap(([name, loop]) => (name.startsWith("Fn::") ? loop : [])),
      ]
        .filter(({ exists }) => exists)
        .map(({ at }) => notChecked("NOT_READ", at, "only CloudFormation can expand this")),
    })),
  ]);
}

async function readLaunch({ owner, data }: Launch, group: Group, catalogue: Catalogue): Promise<Partial<Model>[]> {
  if (!data)
    return [
      {
        findings: [
          notChecked("NOT_READ", owner.whole.at, `the launch template of ${group.name} is in none of these files`),
        ],
      },
    ];
  const disks = data.get("BlockDeviceMappings").items();
  const elsewhere = notChecked(
    "IAM_ACTION_MISSING",
    group.at,
    `${group.name} is kube-aws's, which has no kops-controller record`,
  );
  return [
    {
      volumes: disks.flatMap((disk) => (disk.get("Ebs").exists ? volumeOf(disk.get("Ebs"), "VolumeSize") : [])),
      hostNames: [{ type: data.get("PrivateDnsNameOptions", "HostnameType").value, subnets: group.subnets }],
    },
    group.role !== "control-plane"
      ? {}
      : group.tool === "kops"
        ? readKeeperRole(group, data, catalogue)
        : { findings: [elsewhere] },
    group.role === "other" ? {} : await userDataOf(data.get("UserData"), group),
  ];
}

async function userDataOf({ at, text }: Field, { role }: Group): Promise<Partial<Model>> {
  if (text === undefined) return {};
  const bytes = fromBase64(text);
  if (!bytes) {
    const why = isUnknown(text) ? `it depends on ${text.slice(0, 200)}` : "it is not base64";
    return { findings: [notChecked("NODE_LABEL_REFUSED", at, `this user data cannot be read: ${why}`)] };
  }
  const userData = await readUserData(bytes, at);
  // The control plane keeps kOps's own nodeup.
  return { userData: [role === "control-plane" ? { ...userData, boot: undefined } : userData] };
}

/** What one resource says by itself. */
function readAlone(resource: Resource): Partial<Model> {
  const { id, type, whole, properties } = resource;
  switch (type) {
    case "iam::role":
      return { roleNames: [{ name: properties.get("RoleName").value, shortenedByKops: false }] };
    case "ec2::volume":
      return { volumes: [volumeOf(properties, "Size")] };
    case "ec2::subnet": {
      const subnets = [subnetOf(resource, id)];
      return { hostNames: [{ type: properties.get("PrivateDnsNameOptionsOnLaunch", "HostnameType").value, subnets }] };
    }
    case "cloudformation::stack":
      return {
        findings: [notChecked("NOT_READ", whole.at, "a nested stack is not fetched; give its template as a file")],
      };
    default:
      return {};
  }
}

function volumeOf(volume: Field, sizeKey: string): Volume {
  const [type, size, iops, throughput] = ["VolumeType", sizeKey, "Iops", "Throughput"].map(
    (key) => volume.get(key).text,
  );
  return { at: volume.at, type, size, iops, throughput };
}

function regionOf(
  { file, at }: Field,
  catalogue: Catalogue,
  groups: readonly Group[],
  parameters: ReadonlyMap<string, string>,
): Region {
  const own = catalogue.all.filter(({ whole }) => whole.file === file);
  const zones = own
    .filter(({ type }) => type.startsWith("ec2::"))
    .map(({ properties }) => properties.get("AvailabilityZone").value);
  const given = parameters.get("AWS::Region");
  return {
    region: (given ? undefined : zones.find(({ text }) => text && !isUnknown(text))) ?? { at, text: given },
    cluster: groups.find((group) => group.at.file === file)?.cluster,
    arns: own.flatMap(({ properties }) => properties.find(/^arn:/)),
  };
}
