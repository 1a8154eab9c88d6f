import {
  AutoScalingClient,
  DescribeAutoScalingGroupsCommand,
  DescribeScalingActivitiesCommand,
  DescribeWarmPoolCommand,
} from "@aws-sdk/client-auto-scaling";
import {
  DescribeInstancesCommand,
  DescribeInstanceStatusCommand,
  DescribeSecurityGroupsCommand,
  EC2Client,
  GetConsoleOutputCommand,
} from "@aws-sdk/client-ec2";
import {
  GetHostedZoneCommand,
  ListHostedZonesCommand,
  ListResourceRecordSetsCommand,
  Route53Client,
} from "@aws-sdk/client-route-53";
import { type Route53Api, route53Region, type Service } from "@nodeboot/aws";
import type { Runtime } from "@nodeboot/daemon";
import type { Settings } from "../flags.ts";
import { logIn } from "./login.ts";
import { service } from "./service.ts";
import { TokenBucket } from "./token-bucket.ts";

/** By service, every action that `nodeboot fleet` can call. */
export const COMMANDS = {
  ec2: {
    DescribeInstancesCommand,
    DescribeInstanceStatusCommand,
    DescribeSecurityGroupsCommand,
    GetConsoleOutputCommand,
  },
  autoscaling: { DescribeAutoScalingGroupsCommand, DescribeScalingActivitiesCommand, DescribeWarmPoolCommand },
  route53: { GetHostedZoneCommand, ListHostedZonesCommand, ListResourceRecordSetsCommand },
};

export interface Aws {
  readonly region: string;
  readonly ec2: Service<typeof COMMANDS.ec2>;
  readonly autoScaling: Service<typeof COMMANDS.autoscaling>;
  readonly route53: Route53Api;
}

export async function connectToAws(settings: Settings, runtime: Runtime): Promise<Aws> {
  const client = await logIn(settings, runtime);
  const { region } = client;
  // For each action EC2 allows a burst of 100, and then 20 a second. kops-controller needs DescribeInstances for
  // every join, so we take a quarter at most. Nothing in a cluster reads consoles.
  const [shared, consoles] = [new TokenBucket(20, 5, runtime.clock), new TokenBucket(90, 19, runtime.clock)];
  const ofEc2 = (action: string): TokenBucket => (action === "GetConsoleOutput" ? consoles : shared);
  const [scaling, dns] = [new TokenBucket(20, 5, runtime.clock), new TokenBucket(3, 2, runtime.clock)];
  return {
    region,
    ec2: service("ec2", COMMANDS.ec2, new EC2Client(client), ofEc2, runtime),
    autoScaling: service("autoscaling", COMMANDS.autoscaling, new AutoScalingClient(client), () => scaling, runtime),
    route53: service(
      "route53",
      COMMANDS.route53,
      new Route53Client({ ...client, region: route53Region(region) }),
      () => dns,
      runtime,
    ),
  };
}
