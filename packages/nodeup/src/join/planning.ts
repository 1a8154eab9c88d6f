import type { AwsApi, InstanceIdentity } from "@nodeboot/aws";
import type { NodeupConfig } from "@nodeboot/kops";
import type { ServedConfig } from "../controller/protocol.ts";
import { type Arch, gatherFacts, type HostFacts } from "../facts/index.ts";
import { buildPlan, type Plan } from "../plan/index.ts";
import { readNodeupConfig, type WorkerBoot } from "./config-files.ts";
import { describeInstanceType, type InstanceTypeInfo } from "./instance-type.ts";
import { refuseIfSwitchedOff } from "./off-switch.ts";
import type { World } from "./world.ts";

export interface Planning {
  readonly config: NodeupConfig;
  readonly facts: HostFacts;
  readonly plan: Plan;
}

export interface PlanningInputs {
  readonly boot: WorkerBoot;
  readonly identity: InstanceIdentity;
  readonly arch: Arch;
  readonly aws: AwsApi;
  readonly mayHandOver?: boolean | undefined;
  readonly savedType: InstanceTypeInfo | undefined;
}

/** From a verified config to this machine's plan. It only reads. */
export async function planFrom(
  served: ServedConfig,
  inputs: PlanningInputs,
  { imds, root, log }: World,
  signal: AbortSignal,
): Promise<Planning> {
  const { boot, identity, arch, aws, savedType, mayHandOver } = inputs;
  const config = readNodeupConfig(served.text, log, mayHandOver);
  if (mayHandOver) await refuseIfSwitchedOff(root, config);
  // A stopped instance can be given another type.
  const describe = async (): Promise<InstanceTypeInfo> =>
    savedType?.name === identity.instanceType
      ? savedType
      : describeInstanceType(aws.ec2, identity.instanceType, signal);
  const facts = await gatherFacts({ boot, config, identity, imds, root, arch, describeInstanceType: describe }, signal);
  const secrets = Object.fromEntries(
    Object.entries(served.secrets).map(([name, value]) => [name, Buffer.from(value, "base64")]),
  );
  return { config, facts, plan: buildPlan({ boot, config, secrets, facts }) };
}
