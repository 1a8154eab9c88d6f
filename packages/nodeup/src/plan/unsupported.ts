import { DaemonError } from "@nodeboot/daemon";
import type { BootConfig, NodeupConfig } from "@nodeboot/kops";
import { isRelease } from "../facts/distribution.ts";
import { listAssets } from "./assets.ts";
import type { PlanInput } from "./builder.ts";

/** A setting's name, and a value that is truthy when the setting is in use. */
type Check = readonly [name: string, inUse: unknown];

/** Refuses what kube_env.yaml alone shows, so that such an instance asks nothing of the network. */
export function refuseUnsupportedBoot(boot: BootConfig): void {
  refuse(bootChecks(boot));
}

export function refuseUnsupported(input: PlanInput): void {
  const { boot, config } = input;
  refuse([
    ...bootChecks(boot),
    ...hostChecks(input),
    ...nodeChecks(input),
    ...networkChecks(input),
    ...runtimeChecks(config),
  ]);
}

function refuse(checks: readonly Check[]): void {
  const names = checks.filter(([, inUse]) => inUse).map(([name]) => name);
  if (names.length === 0) return;
  throw new DaemonError("UNSUPPORTED", `this nodeup does not support: ${names.join("; ")}`, {
    retryable: false,
    hint: "nothing was changed; use kOps's own nodeup for this instance group, or drop what is named",
  });
}

function bootChecks(boot: BootConfig): Check[] {
  return [
    [`CloudProvider ${boot.CloudProvider} (only aws)`, boot.CloudProvider !== "aws"],
    [`InstanceGroupRole ${boot.InstanceGroupRole} (only Node)`, boot.InstanceGroupRole !== "Node"],
    ["a config from the state store (no ConfigServer), as on control-plane and gossip instances", !boot.ConfigServer],
  ];
}

function hostChecks({ facts: { distribution } }: PlanInput): Check[] {
  const supported = isRelease(distribution, "ubuntu", 22.04) || isRelease(distribution, "debian", 12);
  const name = `${distribution.id} ${distribution.version}`.trim();
  return [[`the distribution ${name} (only Ubuntu from 22.04 and Debian from 12)`, !supported]];
}

function nodeChecks(input: PlanInput): Check[] {
  const { config, facts } = input;
  const { cloudProvider, kubeletCgroups, runtimeCgroups, systemCgroups } = config.KubeletConfig;
  const roles = new Set(listAssets(input).map(({ role }) => role));
  return [
    ["APIServerConfig", config.APIServerConfig],
    ["ControlPlaneConfig", config.ControlPlaneConfig],
    ["useIPBasedNodeNames", config.useIPBasedNodeNames],
    ["Hooks", config.Hooks?.some((hooks) => hooks.length > 0)],
    ["FileAssets", config.FileAssets?.length],
    ["VolumeMounts", config.VolumeMounts?.length],
    ["images (side-loading)", config.images?.[facts.arch]?.length],
    ["warmPoolImages", config.warmPoolImages?.length],
    ["EnableLifecycleHook", config.EnableLifecycleHook],
    ["KubeletConfig.cloudProvider other than external", cloudProvider && cloudProvider !== "external"],
    ["KubeletConfig.kubeletCgroups", kubeletCgroups],
    ["KubeletConfig.runtimeCgroups", runtimeCgroups],
    ["KubeletConfig.systemCgroups", systemCgroups],
    ["crictl in Assets", roles.has("crictl")],
    ["nerdctl in Assets", roles.has("nerdctl")],
  ];
}

function networkChecks({ boot, config }: PlanInput): Check[] {
  const { Networking: networking } = config;
  return [
    ["usesLegacyGossip", config.usesLegacyGossip],
    ["usesNoneDNS", config.usesNoneDNS],
    ["APIServerIPs", boot.APIServerIPs?.length],
    ["UsesKubenet", config.UsesKubenet],
    ["UseCiliumEtcd", config.UseCiliumEtcd],
    ["Networking.cilium.ipam eni", networking.cilium?.ipam === "eni"],
    ["Networking.amazonVPC", networking.amazonVPC],
    ["Networking.calico", networking.calico],
    ["Networking.kindnet", networking.kindnet],
    ["Networking.kubeRouter", networking.kubeRouter],
    ["Networking.egressProxy", networking.egressProxy],
    ["an IPv6 Networking.nonMasqueradeCIDR", networking.nonMasqueradeCIDR?.includes(":")],
  ];
}

function runtimeChecks({ containerdConfig: containerd, NvidiaGPU, GVisor }: NodeupConfig): Check[] {
  return [
    ["NvidiaGPU", NvidiaGPU?.enabled || containerd.nvidiaGPU?.enabled],
    ["GVisor", GVisor?.enabled || containerd.gvisor?.enabled],
    ["containerdConfig.skipInstall", containerd.skipInstall],
    ["containerdConfig.configOverride", containerd.configOverride !== undefined],
    ["containerdConfig.configAdditions", Object.keys(containerd.configAdditions ?? {}).length],
    ["containerdConfig.registryMirrors", Object.keys(containerd.registryMirrors ?? {}).length],
    ["containerdConfig.nri", containerd.nri && containerd.nri.enabled !== false],
    ["containerdConfig.selinuxEnabled", containerd.selinuxEnabled],
    ["containerdConfig.installCriCtl", containerd.installCriCtl],
    ["containerdConfig.installNerdCtl", containerd.installNerdCtl],
  ];
}
