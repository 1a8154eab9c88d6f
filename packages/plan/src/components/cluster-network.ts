import { isIpv6Only } from "@nodeboot/kops";
import type { Contribution, PlanInput } from "../builder.ts";
import { certificateRequest, podKubeconfig } from "../credentials.ts";
import { isRelease, usesApt } from "../distribution.ts";
import { fileId, PACKAGES_TASK } from "../make-task.ts";
import type { Task } from "../task.ts";

export function calico({ config: { Networking }, facts, release }: PlanInput): Contribution {
  const mayEncrypt =
    Networking.calico &&
    (release.conntrackPackages || (Networking.calico.wireguardEnabled !== false && !isIpv6Only(Networking)));
  return mayEncrypt && facts.distribution.id === "ubuntu" ? { packages: ["wireguard"] } : {};
}

export function kubeRouter(input: PlanInput): Contribution {
  if (!input.config.Networking.kubeRouter) return {};
  const { distribution } = input.facts;
  // The pod mounts rt_tables from where iproute2 6.5 and later keep it.
  const path = "/usr/share/iproute2";
  const link: Task = { id: fileId(path), kind: "symlink", path, target: "/etc/iproute2", after: [PACKAGES_TASK] };
  const isRecent = isRelease(distribution, "debian", 13) || isRelease(distribution, "ubuntu", 24.1);
  return {
    certificates: [certificateRequest(input, "kube-router", { commonName: "system:kube-router" })],
    tasks: [
      ...podKubeconfig(input, "kube-router", "/var/lib/kube-router/kubeconfig"),
      ...(usesApt(distribution) && !isRecent ? [link] : []),
    ],
  };
}

/** kops-controller makes the prefix the node's pod CIDR. */
export function ipv6Prefix({ config }: PlanInput): Contribution {
  return isIpv6Only(config.Networking) ? { tasks: [{ id: "Prefix", kind: "ipv6-prefix", after: [] }] } : {};
}
