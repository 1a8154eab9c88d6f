import type { Cloud } from "./cloud.ts";
import { type Instance, privateDnsName } from "./instance.ts";

export type Items = Record<string, string | Buffer | undefined>;

const lines = (values: readonly string[]): string | undefined => values.join("\n") || undefined;

/** Everything under `/latest/` but credentials. An undefined item is absent. */
export function metadataItems(cloud: Cloud, instance: Instance): Items {
  const { accountId, region, availabilityZone, partition } = cloud;
  const [primary] = instance.interfaces;
  const hostname = instance.dhcpDomain ? `${instance.id}.${instance.dhcpDomain}` : privateDnsName(instance, region);
  const identity = {
    accountId,
    architecture: instance.arch === "amd64" ? "x86_64" : "arm64",
    availabilityZone,
    imageId: "ami-0123456789abcdef0",
    instanceId: instance.id,
    instanceType: instance.type,
    privateIp: primary.ipv4s[0] ?? null,
    region,
    version: "2017-09-30",
  };
  const items: Items = {
    "dynamic/instance-identity/document": JSON.stringify(identity, null, 2),
    "user-data": instance.userData,
    "meta-data/ami-id": identity.imageId,
    "meta-data/autoscaling/target-lifecycle-state": instance.targetLifecycleState,
    "meta-data/hostname": hostname,
    "meta-data/instance-id": instance.id,
    "meta-data/instance-type": instance.type,
    "meta-data/ipv6": primary.ipv6s[0],
    "meta-data/local-hostname": hostname,
    "meta-data/local-ipv4": primary.ipv4s[0],
    "meta-data/mac": primary.mac,
    "meta-data/placement/availability-zone": availabilityZone,
    "meta-data/placement/region": region,
    "meta-data/public-ipv4": instance.publicIpv4,
    "meta-data/services/domain": partition.dnsSuffix,
    "meta-data/services/partition": partition.name,
  };
  for (const [index, { id, mac, ipv4s, ipv6s, ipv6Prefixes }] of instance.interfaces.entries()) {
    const under = `meta-data/network/interfaces/macs/${mac}`;
    items[`${under}/device-number`] = String(index);
    items[`${under}/interface-id`] = id;
    items[`${under}/ipv6-prefix`] = lines(ipv6Prefixes);
    items[`${under}/ipv6s`] = lines(ipv6s);
    items[`${under}/local-ipv4s`] = lines(ipv4s);
    items[`${under}/mac`] = mac;
    items[`${under}/vpc-id`] = instance.vpcId;
  }
  return items;
}

/** An item, or the listing of a directory. */
export function lookUp(items: Items, path: string): string | Buffer | undefined {
  const bare = path.replace(/\/$/, "");
  const children = Object.keys(items)
    .filter((key) => items[key] !== undefined && key.startsWith(`${bare}/`))
    .map((key) => key.slice(bare.length + 1).replace(/\/.*/, "/"));
  return items[bare] ?? lines([...new Set(children)]);
}
