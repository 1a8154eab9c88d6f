import type { Builder, PlanInput } from "./builder.ts";
import { basePackages } from "./components/base-packages.ts";
import { cilium } from "./components/cilium.ts";
import { cniPlugins } from "./components/cni-plugins.ts";
import { containerd } from "./components/containerd.ts";
import { firewall } from "./components/firewall.ts";
import { kernel } from "./components/kernel.ts";
import { kubeProxy } from "./components/kube-proxy.ts";
import { kubelet } from "./components/kubelet.ts";
import { logRotation } from "./components/log-rotation.ts";
import { registryLogin } from "./components/registry-login.ts";
import { timeSync } from "./components/time-sync.ts";
import { updatePolicy } from "./components/update-policy.ts";
import { orderAcrossComponents } from "./order.ts";
import { PACKAGES_TASK } from "./steps.ts";
import { BOOTSTRAP_TASK, type Task } from "./task.ts";
import { refuseUnsupported } from "./unsupported.ts";

export type { PlanInput } from "./builder.ts";
export { refuseUnsupportedBoot } from "./unsupported.ts";

export interface Plan {
  readonly tasks: readonly Task[];
  /** Lines to log once. */
  readonly notes: readonly string[];
}

const BUILDERS: readonly Builder[] = [
  containerd,
  kubelet,
  cniPlugins,
  kubeProxy,
  registryLogin,
  cilium,
  kernel,
  firewall,
  basePackages,
  timeSync,
  logRotation,
  updatePolicy,
];

/** Pure. Throws UNSUPPORTED, naming every setting at once, rather than plan a machine that differs from the config. */
export function buildPlan(input: PlanInput): Plan {
  refuseUnsupported(input);
  const parts = BUILDERS.map((build) => build(input));
  const names = [...new Set(parts.flatMap((part) => part.packages ?? []))].sort();
  const tasks: Task[] = [
    { id: BOOTSTRAP_TASK, kind: "certificates", requests: parts.flatMap((part) => part.certificates ?? []), after: [] },
    { id: PACKAGES_TASK, kind: "packages", manager: "apt", names, after: [] },
    ...parts.flatMap((part) => part.tasks ?? []),
  ];
  const beforeKubelet = parts.flatMap((part) => part.beforeKubelet ?? []);
  return { tasks: orderAcrossComponents(tasks, beforeKubelet), notes: parts.flatMap((part) => part.notes ?? []) };
}
