import { gatherFacts } from "../facts/index.ts";
import { describeInstanceType, type InstanceTypeInfo } from "../facts/instance-type.ts";
import { buildPlan, type Plan } from "../plan/assemble.ts";
import type { NodeSpec } from "../plan/builder.ts";
import type { Run } from "./prepare.ts";

/** From a spec to this machine's plan. It only reads. */
export async function planNode(
  spec: NodeSpec,
  savedType: InstanceTypeInfo | undefined,
  { services, arch }: Pick<Run, "services" | "arch">,
  signal: AbortSignal,
): Promise<Plan> {
  const { imds, root, aws } = services;
  const identity = await services.identity(signal);
  // A stopped instance can be given another type.
  const describe = async (): Promise<InstanceTypeInfo> =>
    savedType?.name === identity.instanceType
      ? savedType
      : describeInstanceType(aws.ec2, identity.instanceType, signal);
  const inputs = { config: spec.config, identity, imds, root, arch, describeInstanceType: describe };
  return buildPlan({ ...spec, facts: await gatherFacts(inputs, signal) });
}
