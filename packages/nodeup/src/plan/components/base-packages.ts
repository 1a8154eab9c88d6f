import type { Contribution, PlanInput } from "../builder.ts";

/** What kubelet and containerd call or link to, and the operator's own list. */
export function basePackages({ config }: PlanInput): Contribution {
  return { packages: ["iptables", "libapparmor1", "libseccomp2", "util-linux", ...(config.packages ?? [])] };
}
