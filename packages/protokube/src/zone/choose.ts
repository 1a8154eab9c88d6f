import { DaemonError } from "@nodeboot/daemon";
import type { Cloud, Zone } from "../effects.ts";
import { isWithin } from "../names.ts";

export type ZoneSource = Pick<Cloud, "zones" | "vpcId">;

/** The zones with the longest name that holds `name`; only those called `zoneName`, when that is given. */
export function closestZones(zones: readonly Zone[], name: string, zoneName: string | undefined): Zone[] {
  const holding = zones.filter((zone) => isWithin(name, zone.name) && zone.name === (zoneName ?? zone.name));
  const longest = Math.max(...holding.map((zone) => zone.name.length));
  return holding.filter((zone) => zone.name.length === longest);
}

/** Lists the account's zones and picks the one for `name`. It never guesses between two. */
export async function chooseZone(
  { zones, vpcId }: ZoneSource,
  name: string,
  zoneName: string | undefined,
  signal: AbortSignal,
): Promise<Zone> {
  const candidates = closestZones(await zones.list(signal), name, zoneName);
  const [first] = candidates;
  if (!first) {
    throw new DaemonError("ZONE_NOT_FOUND", `no hosted zone ${zoneName ? `called ${zoneName} ` : ""}holds ${name}`, {
      retryable: true,
      hint: "create the zone in this account, or correct --zone or --cluster-id",
    });
  }
  if (candidates.length === 1) return first;

  const vpc = await vpcId(signal);
  const notes = [];
  for (const zone of candidates) {
    const vpcs = zone.private ? await zones.vpcsOf(zone.id, signal).catch(unlessDenied) : [];
    // Route53 lets a VPC have only one private zone of a name.
    if (vpcs?.includes(vpc)) return zone;
    const attachment = vpcs ? `not attached to ${vpc}` : "route53:GetHostedZone denied";
    notes.push(`${zone.id} (${zone.private ? `private, ${attachment}` : "public"})`);
  }
  throw new DaemonError("ZONE_AMBIGUOUS", `several hosted zones are called ${first.name}: ${notes.join(", ")}`, {
    retryable: true,
    hint: "name the cluster's zone with --zone=*/ZONEID",
  });
}

/** kOps lets the role read its own zone only. */
function unlessDenied(error: unknown): undefined {
  if (error instanceof DaemonError && error.code === "AWS_DENIED") return undefined;
  throw error;
}
