export interface Partition {
  readonly name: string;
  readonly dnsSuffix: string;
  /** Route53 is global, and takes signatures for this region only. */
  readonly route53Region: string;
}

const BY_REGION_PREFIX: Readonly<Record<string, Partition>> = {
  "cn-": { name: "aws-cn", dnsSuffix: "amazonaws.com.cn", route53Region: "cn-northwest-1" },
  "us-gov-": { name: "aws-us-gov", dnsSuffix: "amazonaws.com", route53Region: "us-gov-west-1" },
  "eusc-": { name: "aws-eusc", dnsSuffix: "amazonaws.eu", route53Region: "eusc-de-east-1" },
  "us-iso-": { name: "aws-iso", dnsSuffix: "c2s.ic.gov", route53Region: "us-iso-east-1" },
  "us-isob-": { name: "aws-iso-b", dnsSuffix: "sc2s.sgov.gov", route53Region: "us-isob-east-1" },
  "eu-isoe-": { name: "aws-iso-e", dnsSuffix: "cloud.adc-e.uk", route53Region: "eu-isoe-west-1" },
  "us-isof-": { name: "aws-iso-f", dnsSuffix: "csp.hci.ic.gov", route53Region: "us-isof-south-1" },
};

export function partitionOf(region: string): Partition {
  const found = Object.entries(BY_REGION_PREFIX).find(([prefix]) => region.startsWith(prefix));
  return found?.[1] ?? { name: "aws", dnsSuffix: "amazonaws.com", route53Region: "us-east-1" };
}
