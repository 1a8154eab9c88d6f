import { DaemonError } from "@nodeboot/daemon";
import type { Cloud, Zone } from "../effects.ts";
import { isWithin, RECORD_TYPES } from "../names.ts";

export type ZoneSource = Pick<Cloud, "zones" | "records" | "vpcId">;

/**
 * The zones in which `attempt` is allowed. kOps lets the role use only the cluster's
 * zone, whatever other zones hold the name. When all are denied, so is this.
 */
async function permitted(zones: readonly Zone[], attempt: (zone: Zone) => Promise<unknown>): Promise<readonly Zone[]> {
  if (zones.length < 2) return zones;
  const allowed = [];
  let denial: DaemonError | undefined;
  for (const zone of zones) {
    try {
      await attempt(zone);
      allowed.push(zone);
    } catch (error) {
      if (!isDenial(error)) throw error;
      denial ??= error;
    }
  }
  if (!denial || allowed.length > 0) return allowed;
  throw denial.within(`none of ${zones.map(({ id, name }) => `${name} (${id})`).join(", ")} may be used`);
}

/**
 * A role with wide rights may also use a closer private zone that serves only other VPCs.
 * Where a farther zone already has the name and that one has not, it is not the cluster's.
 */
async function withoutOtherVpcs(
  { zones, records, vpcId }: ZoneSource,
  closestFirst: readonly Zone[],
  name: string,
  signal: AbortSignal,
): Promise<readonly Zone[]> {
  if (closestFirst.every((zone) => zone.name === closestFirst[0]?.name)) return closestFirst;
  for (const zone of closestFirst) {
    const holdings = await records.read(zone.id, name, signal);
    if (RECORD_TYPES.some((type) => holdings[type].kind !== "missing")) {
      return closestFirst.filter((other) => other.name.length <= zone.name.length);
    }
    const vpcs = zone.private ? await zones.vpcsOf(zone.id, signal).catch(unlessDenied) : undefined;
    if (!vpcs || vpcs.includes(await vpcId(signal))) break;
  }
  return closestFirst;
}

/** Lists the account's zones and picks the closest for `name` that the role may use. It never guesses between two. */
export async function chooseZone(
  source: ZoneSource,
  name: string,
  zoneName: string | undefined,
  signal: AbortSignal,
): Promise<Zone> {
  const { zones, records, vpcId } = source;
  const holding = (await zones.list(signal))
    .filter((zone) => isWithin(name, zone.name) && zone.name === (zoneName ?? zone.name))
    .sort((a, b) => b.name.length - a.name.length);
  const readable = await permitted(holding, ({ id }) => records.read(id, name, signal));
  const writable = await permitted(readable, ({ id }) => records.tryChanging(id, name, signal));
  const usable = await withoutOtherVpcs(source, writable, name, signal);
  const candidates = usable.filter((zone) => zone.name === usable[0]?.name);
  const [first] = candidates;
  if (!first) {
    throw new DaemonError("ZONE_NOT_FOUND", `no hosted zone ${zoneName ? `called ${zoneName} ` : ""}holds ${name}`, {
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
    hint: "name the cluster's zone with --zone=*/ZONEID",
  });
}

function isDenial(error: unknown): error is DaemonError {
  return error instanceof DaemonError && error.code === "AWS_DENIED";
}

function unlessDenied(error: unknown): undefined {
  if (isDenial(error)) return undefined;
  throw error;
}
