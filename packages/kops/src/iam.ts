export interface NeededAction {
  /** As IAM spells it. */
  readonly action: string;
  /** The narrowest resource on which IAM lets the action be granted. */
  readonly scope: "zone" | "change" | "account";
  /** Not needed when protokube is given the zone's id. */
  readonly onlyToFindZone?: true;
}

/** All that protokube may ask of AWS. kOps grants each of these to the control-plane role. */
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
