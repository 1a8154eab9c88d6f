export interface NeededAction {
  /** As IAM spells it. */
  readonly action: string;
  /** The narrowest resource on which IAM lets the action be granted. */
  readonly scope: "zone" | "change" | "account";
  /** Not needed when protokube is given the zone's id. */
  readonly onlyToFindZone?: true;
}

/** All that protokube may ask of AWS. kOps grants the control plane each, but from 1.37 no Route53 with IRSA. */
export const PROTOKUBE_ACTIONS: readonly NeededAction[] = [
  { action: "route53:ListHostedZones", scope: "account", onlyToFindZone: true },
  { action: "route53:GetHostedZone", scope: "zone", onlyToFindZone: true },
  { action: "route53:ListResourceRecordSets", scope: "zone" },
  { action: "route53:ChangeResourceRecordSets", scope: "zone" },
  { action: "route53:GetChange", scope: "change" },
  { action: "ec2:DescribeInstances", scope: "account" },
];

export interface AllowStatement {
  readonly Effect: "Allow";
  readonly Action: readonly string[];
  readonly Resource: readonly string[];
}

/** The least statement that grants an action. Without a zone id, it covers every hosted zone. */
export function statementFor({ action, scope }: NeededAction, partition: string, zoneId = "*"): AllowStatement {
  const resources = {
    zone: `arn:${partition}:route53:::hostedzone/${zoneId}`,
    change: `arn:${partition}:route53:::change/*`,
    account: "*",
  };
  return { Effect: "Allow", Action: [action], Resource: [resources[scope]] };
}

/** One statement for each resource, which together grant protokube's actions that begin with `prefix`. */
export function leastStatements(partition: string, zoneId: string | undefined, prefix = ""): AllowStatement[] {
  const needed = PROTOKUBE_ACTIONS.filter(
    ({ action, onlyToFindZone }) => action.startsWith(prefix) && !(zoneId && onlyToFindZone),
  );
  const statements = new Map<string, AllowStatement>();
  for (const each of needed) {
    const statement = statementFor(each, partition, zoneId);
    statements.set(each.scope, { ...statement, Action: [...(statements.get(each.scope)?.Action ?? []), each.action] });
  }
  return [...statements.values()];
}

export const ROLE_NAME_LIMIT = 64;

/** The name that kOps gives a role whose own is too long: its start, and six base-32 digits of its FNV-1a hash. */
export function shortRoleName(name: string): string {
  const hash = Buffer.from(name).reduce((state, byte) => Math.imul(state ^ byte, 0x01000193) >>> 0, 0x811c9dc5);
  return `${name.slice(0, ROLE_NAME_LIMIT - 7)}-${(hash >>> 2).toString(32).padStart(6, "0")}`;
}
