import { partition } from "@aws-sdk/core/client";

/** `aws`, `aws-cn`, `aws-us-gov` and so on, as an ARN spells it. */
export function partitionOf(region: string): string {
  return partition(region).name;
}

export function stsHost(region: string): string {
  return `sts.${region}.${partition(region).dnsSuffix}`;
}
