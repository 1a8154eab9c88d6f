import type { Contribution, PlanInput } from "../builder.ts";
import { linesFile } from "../make-task.ts";

/** The cloud controller reads it, on the instances that serve the API. */
export function cloudConfig({ config }: PlanInput): Contribution {
  const entries: [string, string | boolean | undefined][] = [
    ["DisableSecurityGroupIngress", config.disableSecurityGroupIngress],
    ["ElbSecurityGroup", config.elbSecurityGroup],
    ["NLBSecurityGroupMode", config.nlbSecurityGroupMode],
    ...(config.nodeIPFamilies ?? []).map((family): [string, string] => ["NodeIPFamilies", family]),
  ];
  const lines = entries.flatMap(([key, value]) => (value === undefined ? [] : `${key} = ${value}`));
  return { tasks: [linesFile("/etc/kubernetes/cloud.config", ["[global]", ...lines])] };
}

export function cloudConfigUnlessExternal(input: PlanInput): Contribution {
  return input.config.KubeletConfig.cloudProvider === "external" ? {} : cloudConfig(input);
}
