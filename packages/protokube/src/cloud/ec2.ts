import { AwsError, type Ec2Api, type InstanceQuery, listInstances } from "@nodeboot/aws";
import type { Fleet, Instance } from "../effects.ts";
import { canonicalAddress } from "../names.ts";
import type { Explain } from "./explain.ts";

// An instance can be up, and in the record, while EC2 still calls it pending.
const LIVE_STATES = ["pending", "running"];

export function ec2Fleet(ec2: Ec2Api, explain: Explain): Fleet {
  async function describe(query: InstanceQuery, signal: AbortSignal): Promise<Instance[]> {
    return (await explain(listInstances(ec2, query, signal))).map((found) => {
      const { InstanceId = "", Tags = [], State, NetworkInterfaces = [] } = found;
      const addresses = [
        found.PrivateIpAddress,
        found.PublicIpAddress,
        found.Ipv6Address,
        ...NetworkInterfaces.flatMap((nic) => [
          ...[nic, ...(nic.PrivateIpAddresses ?? [])].flatMap((ip) => [ip.PrivateIpAddress, ip.Association?.PublicIp]),
          ...(nic.Ipv6Addresses ?? []).map((ip) => ip.Ipv6Address),
        ]),
      ];
      return {
        id: InstanceId,
        tags: new Map(Tags.map(({ Key = "", Value = "" }) => [Key, Value])),
        live: LIVE_STATES.includes(State?.Name ?? ""),
        addresses: addresses.flatMap((ip) => (ip ? canonicalAddress(ip) : [])),
      };
    });
  }

  return {
    async instance(id, signal) {
      try {
        return (await describe(id, signal)).find((instance) => instance.id === id);
      } catch (error) {
        if (error instanceof AwsError && error.awsCode === "InvalidInstanceID.NotFound") return undefined;
        throw error;
      }
    },
    tagged: (keys, signal) => describe({ "tag-key": keys, "instance-state-name": LIVE_STATES }, signal),
  };
}
