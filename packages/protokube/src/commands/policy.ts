import { partitionOf } from "@nodeboot/aws";
import type { Runtime } from "@nodeboot/daemon";
import { leastStatements } from "@nodeboot/kops";
import type { Settings } from "../settings.ts";

/** Works offline, so it can be run before there is an instance. */
export function printPolicy({ zone, region }: Settings, { env, log, print }: Runtime): number {
  const partition = partitionOf(region ?? (env.AWS_REGION || "us-east-1"));
  const Statement = leastStatements(partition, zone.id);
  print(JSON.stringify({ Version: "2012-10-17", Statement }, null, 2));
  if (!zone.id)
    log.info("this covers every hosted zone; give --zone=*/ZONEID, here and to the daemon, to narrow it to one");
  return 0;
}
