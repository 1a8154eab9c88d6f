import { type Distribution, isRhel9, usesApt } from "../../facts/distribution.ts";
import type { Contribution, PlanInput } from "../builder.ts";

/** What kubelet and containerd call or link to, and the operator's own list. */
export function basePackages({ config, facts: { distribution } }: PlanInput): Contribution {
  const native = usesApt(distribution)
    ? ["iptables", "libapparmor1", "libseccomp2"]
    : [...rpmPacketFilters(distribution), "container-selinux", "libseccomp"];
  return { packages: [...native, "util-linux", ...(config.packages ?? [])] };
}

function rpmPacketFilters(distribution: Distribution): string[] {
  if (distribution.id === "amzn") return ["iptables-nft"];
  return isRhel9(distribution) ? ["iptables"] : ["iptables-nft", "nftables"];
}
