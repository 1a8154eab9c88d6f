import { type AwsApi, AwsError } from "@nodeboot/aws";
import { CONTROL_PLANE_TAGS } from "@nodeboot/kops";
import type { Fleet, Instance } from "../effects.ts";
import { canonicalAddress } from "../names.ts";
import type { Explain } from "./explain.ts";

interface Query {
  readonly InstanceIds?: string[];
  readonly Filters?: { Name: string; Values: string[] }[];
}

const LIVE_CONTROL_PLANES: Query = {
  Filters: [
    { Name: "tag-key", Values: [...CONTROL_PLANE_TAGS] },
    // An instance can be up, and in the record, while EC2 still calls it pending.
    { Name: "instance-state-name", Values: ["pending", "running"] },
  ],
};

export function ec2Fleet(ec2: AwsApi["ec2"], explain: Explain): Fleet {
  async function describe(query: Query, signal: AbortSignal): Promise<Instance[]> {
    const instances: Instance[] = [];
    let NextToken: string | undefined;
    do {
      const page = await explain(ec2("DescribeInstances", { ...query, NextToken }, signal));
      for (const found of page.Reservations?.flatMap(({ Instances = [] }) => Instances) ?? []) {
        const { InstanceId = "", Tags = [], PrivateIpAddress, Ipv6Address, NetworkInterfaces = [] } = found;
        const ipv6 = NetworkInterfaces.flatMap(({ Ipv6Addresses = [] }) => Ipv6Addresses.map((ip) => ip.Ipv6Address));
        instances.push({
          id: InstanceId,
          tags: new Map(Tags.map(({ Key = "", Value = "" }) => [Key, Value])),
          // Secondary IPv4 addresses belong to pods, and one of them may be a dead instance's old address.
          addresses: [PrivateIpAddress, Ipv6Address, ...ipv6].flatMap((ip) => (ip ? canonicalAddress(ip) : [])),
        });
      }
      NextToken = page.NextToken;
    } while (NextToken);
    return instances;
  }

  return {
    async instance(id, signal) {
      try {
        return (await describe({ InstanceIds: [id] }, signal)).find((instance) => instance.id === id);
      } catch (error) {
        if (error instanceof AwsError && error.awsCode === "InvalidInstanceID.NotFound") return undefined;
        throw error;
      }
    },
    controlPlanes: (signal) => describe(LIVE_CONTROL_PLANES, signal),
  };
}
