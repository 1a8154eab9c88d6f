import { clustersOf, INSTANCE_GROUP_TAG, isControlPlane, ROLE_TAG_PREFIX, type Tags } from "@nodeboot/kops";
import type { Group, Subnet } from "../../model.ts";
import { answer, isUnknown, symbol } from "../../unknown.ts";
import { type Field, isMap } from "../field.ts";
import type { Launch } from "./launches.ts";
import { targetPorts } from "./network.ts";
import type { Catalogue, Resource } from "./stacks.ts";

/** For a group that lacks its role tag. The first match counts. */
const ROLE_NAMES: readonly [RegExp, Group["role"]][] = [
  [/bastion|etcd/i, "other"],
  [/master|control-?plane|controller/i, "control-plane"],
  [/node|worker/i, "worker"],
];

export function readGroup(launch: Launch, catalogue: Catalogue, fromKubeAws: boolean): Group {
  const { owner, data } = launch;
  const instanceTags = (data?.get("TagSpecifications").items() ?? [])
    .filter((tagging) => tagging.get("ResourceType").is("instance") || isUnknown(tagging.get("ResourceType").raw))
    .flatMap((tagging) => tagging.get("Tags").items());
  const tags = new Map(
    [...instanceTags, ...launch.tags].map((tag) => [tag.get("Key").text ?? "", tag.get("Value").text ?? ""]),
  );
  if (!data) tags.set(symbol(`the tags of the template of ${owner.name}`), "");

  const keys = [...tags.keys()];
  const byKops = keys.some((key) => key === INSTANCE_GROUP_TAG || key.startsWith(ROLE_TAG_PREFIX));
  const byKubeAws = fromKubeAws || keys.some((key) => /^(kube-aws:|kubernetes\.io\/role\/)/.test(key));
  const name = owner.properties.get("AutoScalingGroupName").text ?? owner.name;
  const [cluster] = clustersOf(tags).filter((text) => !isUnknown(text));
  const ports = targetPorts(owner, catalogue);
  const options = data?.get("MetadataOptions");
  return {
    at: owner.whole.at,
    name,
    cluster,
    tool: byKubeAws && !byKops ? "kube-aws" : "kops",
    // The cluster's own name may hold any of the words.
    role: roleIn(tags) ?? ROLE_NAMES.find(([words]) => words.test(cluster ? name.replace(cluster, "") : name))?.[1],
    tags: { at: owner.whole.at, values: tags },
    metadata: options && {
      endpoint: options.get("HttpEndpoint").value,
      tokens: options.get("HttpTokens").value,
      hopLimit: options.get("HttpPutResponseHopLimit").value,
      ipv6: options.get("HttpProtocolIpv6").value,
      instanceTags: options.get("InstanceMetadataTags").value,
    },
    securityGroups: data ? securityGroupsIn(data, catalogue) : [],
    ownsFirewall: true,
    subnets: launch.subnets.map((id) => subnetOf(catalogue.named(id, "ec2::subnet"), id)),
    apiPort: ports.includes("6443") && !ports.includes("443") ? 6443 : 443,
  };
}

function roleIn(tags: Tags): Group["role"] {
  if (isControlPlane(tags) || tags.has("kubernetes.io/role/master")) return "control-plane";
  if (tags.has(`${ROLE_TAG_PREFIX}node`) || tags.has("kube-aws:node-pool:name")) return "worker";
  const isOther = ["bastion", "apiserver"].some((role) => tags.has(ROLE_TAG_PREFIX + role));
  return isOther || tags.get("kube-aws:role") === "etcd" ? "other" : undefined;
}

function securityGroupsIn(data: Field, catalogue: Catalogue): Group["securityGroups"] {
  const interfaces = data.get("NetworkInterfaces").items();
  const primary = interfaces.find((card) => card.get("DeviceIndex").is("0")) ?? interfaces[0];
  const lists = [
    data.get("SecurityGroupIds"),
    data.get("SecurityGroups"),
    primary?.get("Groups").or(primary.get("GroupSet")),
  ];
  return lists
    .flatMap((list) => list?.items() ?? [])
    .map((item) => (isMap(item.raw) ? item.get("GroupId") : item))
    .map(({ at, text }) => ({ at, text: catalogue.named(text, "ec2::securitygroup", "GroupName")?.id ?? text }));
}

export function subnetOf(subnet: Resource | undefined, id: string): Subnet {
  if (!subnet) return { cidr: symbol(id), ipv6Only: "maybe" };
  const [native, ipv4] = [subnet.properties.get("Ipv6Native"), subnet.properties.get("CidrBlock")];
  const cidr = ipv4.or(subnet.properties.get("Ipv6CidrBlock")).text ?? symbol(`the range of ${id}`);
  return { cidr, ipv6Only: isUnknown(native.raw) ? "maybe" : answer(native.is("true")) };
}
