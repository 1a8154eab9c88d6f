const ZONE_ACTIONS = ["route53:GetHostedZone", "route53:ListResourceRecordSets", "route53:ChangeResourceRecordSets"];

/** An IAM role whose policy can change while programs run. */
export class Role {
  readonly name: string;
  /** The hosted zones that zone actions may touch. `*` stands for all. */
  readonly zoneIds = new Set<string>();
  readonly #actions: Set<string>;

  constructor(name: string, actions: readonly string[] = []) {
    this.name = name;
    this.#actions = new Set(actions);
  }

  /** Actions are spelled as in a policy: `route53:ListHostedZones`. */
  allow(...actions: string[]): void {
    for (const action of actions) this.#actions.add(action);
  }

  deny(...actions: string[]): void {
    for (const action of actions) this.#actions.delete(action);
  }

  permits(action: string, zoneId?: string): boolean {
    return this.#actions.has(action) && (zoneId === undefined || this.zoneIds.has(zoneId) || this.zoneIds.has("*"));
  }
}

export function controlPlaneRole(cluster: string): Role {
  const unscoped = ["route53:ListHostedZones", "route53:GetChange", "ec2:DescribeInstances"];
  return new Role(`masters.${cluster}`, [...ZONE_ACTIONS, ...unscoped, "ec2:DescribeInstanceTypes"]);
}

/** What kOps grants the workers of a cluster that has IPv6 and a warm pool. They may not list instances. */
export function workerRole(cluster: string): Role {
  return new Role(`nodes.${cluster}`, [
    "ec2:DescribeInstanceTypes",
    "ec2:AssignIpv6Addresses",
    "autoscaling:DescribeLifecycleHooks",
    "autoscaling:CompleteLifecycleAction",
  ]);
}

export function apiServerRole(cluster: string): Role {
  return new Role(`apiservers.${cluster}`, ["ec2:DescribeInstanceTypes"]);
}
