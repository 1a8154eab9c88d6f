import { partitionOf } from "@nodeboot/aws";
import type { Runtime } from "@nodeboot/daemon";
import { PROTOKUBE_ACTIONS, statementFor } from "@nodeboot/kops";
import type { Settings } from "../settings.ts";

/** Works offline, so it can be run before there is an instance. */
export function printPolicy({ zone, region }: Settings, { env, log, print }: Runtime): number {
  const partition = partitionOf(region ?? (env.AWS_REGION || "us-east-1"));
  const actionsByResource = new Map<string, string[]>();
  for (const needed of PROTOKUBE_ACTIONS.filter(({ onlyToFindZone }) => !(zone.id && onlyToFindZone))) {
    const resource = statementFor(needed, partition, zone.id).Resource.join();
    actionsByResource.set(resource, [...(actionsByResource.get(resource) ?? []), needed.action]);
  }
  const Statement = [...actionsByResource].map(([resource, Action]) => ({
    Effect: "Allow",
    Action,
    Resource: [resource],
  }));
  print(JSON.stringify({ Version: "2012-10-17", Statement }, null, 2));
  if (!zone.id)
    log.info("this covers every hosted zone; give --zone=*/ZONEID, here and to the daemon, to narrow it to one");
  return 0;
}
