import { DaemonError } from "@nodeboot/daemon";
import { CLUSTER_NAME_TAG, CLUSTER_TAG_PREFIX, clustersOf, CONTROL_PLANE_TAGS, isControlPlane } from "@nodeboot/kops";
import type { Cloud } from "./effects.ts";

type Member = Pick<Cloud, "instanceId" | "fleet">;

/** The cluster that this instance's tags name. Tags can arrive after boot, so every failure is retryable. */
export async function findCluster({ instanceId, fleet }: Member, signal: AbortSignal): Promise<string> {
  const instance = await fleet.instance(instanceId, signal);
  const clusters = instance ? clustersOf(instance.tags) : [];
  const [cluster] = clusters;
  if (!instance || !cluster || clusters.length > 1) {
    const fault = instance
      ? `the tags of ${instanceId} name ${cluster ? `several clusters: ${clusters.join(", ")}` : "no cluster"}`
      : `EC2 does not list ${instanceId} yet`;
    throw new DaemonError("CLUSTER_UNKNOWN", fault, {
      hint: `if this lasts, tag the instance ${CLUSTER_NAME_TAG}=NAME or ${CLUSTER_TAG_PREFIX}NAME=owned, or pass --cluster-id`,
    });
  }
  if (!isControlPlane(instance.tags)) {
    throw new DaemonError("NOT_CONTROL_PLANE", `${instanceId} has no ${CONTROL_PLANE_TAGS.join(" or ")} tag`, {
      hint: "run protokube on control-plane instances only",
    });
  }
  return cluster;
}

/**
 * Addresses of the cluster's live instances, among them each of `sought` that any of them has. Workers can be
 * thousands, so they are listed only when the control plane does not account for all that is sought.
 */
export async function runningAddresses(
  { instanceId, fleet }: Member,
  cluster: string,
  sought: readonly string[],
  signal: AbortSignal,
): Promise<Set<string>> {
  async function list(keys: readonly string[]): Promise<Set<string>> {
    const members = (await fleet.tagged(keys, signal)).filter(({ tags }) => clustersOf(tags).includes(cluster));
    // A listing that lacks this very instance is stale or about other tags, and cannot show that a peer has gone.
    if (members.some(({ id }) => id === instanceId)) return new Set(members.flatMap(({ addresses }) => addresses));
    throw new DaemonError("EC2_LISTING_PARTIAL", `EC2 does not list ${instanceId} in the control plane of ${cluster}`, {
      hint: "EC2 lags after a launch; if this lasts, check --cluster-id and the instance's cluster and role tags",
    });
  }
  const controlPlane = await list(CONTROL_PLANE_TAGS);
  if (sought.every((address) => controlPlane.has(address))) return controlPlane;
  return new Set([...controlPlane, ...(await list([CLUSTER_NAME_TAG, CLUSTER_TAG_PREFIX + cluster]))]);
}
