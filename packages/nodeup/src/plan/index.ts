import { firstOfEach } from "@nodeboot/kops";
import { usesApt } from "../facts/distribution.ts";
import { unusedAssetNotes } from "./assets.ts";
import type { Builder, PlanInput } from "./builder.ts";
import { basePackages } from "./components/base-packages.ts";
import { ciliumEtcd, ciliumMounts } from "./components/cilium.ts";
import { calico, controlPlaneHosts, ipv6Prefix, kubeRouter } from "./components/cluster-network.ts";
import { cniPlugins } from "./components/cni-plugins.ts";
import { containerTools } from "./components/container-tools.ts";
import { containerd } from "./components/containerd.ts";
import { fileAssets, givingWay } from "./components/file-assets.ts";
import { firewall } from "./components/firewall.ts";
import { hooks } from "./components/hooks.ts";
import { hostNetwork } from "./components/host-network.ts";
import { images } from "./components/images.ts";
import { kernel } from "./components/kernel.ts";
import { kubeProxy } from "./components/kube-proxy.ts";
import { kubelet } from "./components/kubelet.ts";
import { logRotation } from "./components/log-rotation.ts";
import { registryLogin } from "./components/registry-login.ts";
import { slices } from "./components/slices.ts";
import { timeSync } from "./components/time-sync.ts";
import { updatePolicy } from "./components/update-policy.ts";
import { volumes } from "./components/volumes.ts";
import { orderAcrossComponents } from "./order.ts";
import { ids, PACKAGES_TASK } from "./steps.ts";
import { BOOTSTRAP_TASK, type Task } from "./task.ts";
import { inertSettingNotes, refuseUnsupported } from "./unsupported.ts";

export type { PlanInput } from "./builder.ts";
export { refuseUnsupportedBoot } from "./unsupported.ts";

export interface Plan {
  /** What it was built from. */
  readonly input: PlanInput;
  readonly tasks: readonly Task[];
  /** Lines to log once. */
  readonly notes: readonly string[];
}

const BUILDERS: readonly Builder[] = [
  containerd,
  containerTools,
  images,
  kubelet,
  slices,
  cniPlugins,
  kubeProxy,
  registryLogin,
  ciliumMounts,
  ciliumEtcd,
  calico,
  kubeRouter,
  hostNetwork,
  controlPlaneHosts,
  ipv6Prefix,
  volumes,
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
  const manager = usesApt(input.facts.distribution) ? "apt" : "dnf";
  const names = [...new Set(parts.flatMap((part) => part.packages ?? []))].sort();
  const own: Task[] = [
    { id: BOOTSTRAP_TASK, kind: "certificates", requests: parts.flatMap((part) => part.certificates ?? []), after: [] },
    { id: PACKAGES_TASK, kind: "packages", manager, names, after: [] },
    ...parts.flatMap((part) => part.tasks ?? []),
  ];

  // The operator's own additions can collide with ours, so each is built with sight of what is planned so far.
  const hooked = hooks(input, own);
  const replaced = new Set(ids(hooked.tasks));
  const planned = [...own.filter(({ id }) => !replaced.has(id)), ...hooked.tasks];
  const assets = fileAssets(input, planned);

  const tasks = orderAcrossComponents(
    withoutRepeatedDirectories([...givingWay(planned, assets.tasks), ...assets.tasks]),
    input.config,
    {
      beforeKubelet: parts.flatMap((part) => part.beforeKubelet ?? []),
      disruptive: parts.flatMap((part) => part.disruptive ?? []),
      hooks: hooked,
      fileAssets: assets.tasks.filter((task) => task.kind === "file"),
    },
  );
  const notes = [...parts, hooked, assets].flatMap((part) => part.notes ?? []);
  return { input, tasks, notes: [...notes, ...inertSettingNotes(input), ...unusedAssetNotes(input, tasks)] };
}

/** A mount point may be a directory that a component asks for too. */
function withoutRepeatedDirectories(tasks: readonly Task[]): Task[] {
  const directories = tasks.filter(({ kind }) => kind === "directory");
  return [...tasks.filter(({ kind }) => kind !== "directory"), ...firstOfEach(directories, ({ id }) => id)];
}
