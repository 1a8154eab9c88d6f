export type Tags = ReadonlyMap<string, string>;

/** Today's spelling, and the one that older templates carry. */
export const CONTROL_PLANE_TAGS: readonly string[] = ["k8s.io/role/control-plane", "k8s.io/role/master"];

export const ROLE_TAG_PREFIX = "k8s.io/role/";
export const INSTANCE_GROUP_TAG = "kops.k8s.io/instancegroup";
export const CLUSTER_NAME_TAG = "KubernetesCluster";
export const CLUSTER_TAG_PREFIX = "kubernetes.io/cluster/";

export function isControlPlane(tags: Tags): boolean {
  return CONTROL_PLANE_TAGS.some((key) => tags.has(key));
}

/** The clusters that an instance's tags name, in lower case. More than one means that the tags disagree. */
export function clustersOf(tags: Tags): string[] {
  const named = tags.get(CLUSTER_NAME_TAG);
  if (named) return [named.toLowerCase()];
  const marks = [...tags].filter(([key]) => key.startsWith(CLUSTER_TAG_PREFIX));
  const owners = marks.filter(([, value]) => value === "owned");
  return (owners.length > 0 ? owners : marks).map(([key]) => key.slice(CLUSTER_TAG_PREFIX.length).toLowerCase());
}
