import { type Ec2Api, AwsError } from "@nodeboot/aws";
import type { Fleet, Instance } from "../effects.ts";
import { canonicalAddress } from "../names.ts";
import type { Explain } from "./explain.ts";

interface Query {
  readonly InstanceIds?: string[];
  readonly MaxResults?: number;
  readonly Filters?: { Name: string; Values: string[] }[];
}

// An instance can be up, and in the record, while EC2 still calls it pending.
const LIVE_STATES = ["pending", "running"];
// Keeps a page of large instances, each with hundreds of addresses, well within the limit on a reply.
const INSTANCES_A_PAGE = 100;

export function ec2Fleet(ec2: Ec2Api, explain: Explain): Fleet {
  async function describe(query: Query, signal: AbortSignal): Promise<Instance[]> {
    const instances: Instance[] = [];
    let NextToken: string | undefined;
    do {
      const page = await explain(ec2("DescribeInstances", { ...query, NextToken }, signal));
      for (const found of page.Reservations?.flatMap(({ Instances = [] }) => Instances) ?? []) {
        const { InstanceId = "", Tags = [], State, NetworkInterfaces = [] } = found;
        const addresses = [
          found.PrivateIpAddress,
          found.PublicIpAddress,
          found.Ipv6Address,
          ...NetworkInterfaces.flatMap((nic) => [
            ...[nic, ...(nic.PrivateIpAddresses ?? [])].flatMap((ip) => [
              ip.PrivateIpAddress,
              ip.Association?.PublicIp,
            ]),
            ...(nic.Ipv6Addresses ?? []).map((ip) => ip.Ipv6Address),
          ]),
        ];
        instances.push({
          id: InstanceId,
          tags: new Map(Tags.map(({ Key = "", Value = "" }) => [Key, Value])),
          live: LIVE_STATES.includes(State?.Name ?? ""),
          addresses: addresses.flatMap((ip) => (ip ? canonicalAddress(ip) : [])),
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
    tagged(keys, signal) {
      const Filters = [
        { Name: "tag-key", Values: [...keys] },
        { Name: "instance-state-name", Values: LIVE_STATES },
      ];
      return describe({ Filters, MaxResults: INSTANCES_A_PAGE }, signal);
    },
  };
}
