import type { Builder, NodeSpec } from "./builder.ts";
import { API_SERVER_BUILDERS } from "./components/api-server/index.ts";
import { basePackages } from "./components/base-packages.ts";
import { ciliumEtcd, ciliumMounts } from "./components/cilium.ts";
import { calico, controlPlaneHosts, ipv6Prefix, kubeRouter } from "./components/cluster-network.ts";
import { cniPlugins } from "./components/cni-plugins.ts";
import { containerTools } from "./components/container-tools.ts";
import { containerd } from "./components/containerd.ts";
import { firewall } from "./components/firewall.ts";
import { hostNetwork } from "./components/host-network.ts";
import { images } from "./components/images.ts";
import { kernel } from "./components/kernel.ts";
import { kubeProxy } from "./components/kube-proxy.ts";
import { kubelet } from "./components/kubelet.ts";
import { logRotation } from "./components/log-rotation.ts";
import { registryLogin } from "./components/registry-login.ts";
import { gvisor, nvidia } from "./components/runtimes.ts";
import { slices } from "./components/slices.ts";
import { timeSync } from "./components/time-sync.ts";
import { updatePolicy } from "./components/update-policy.ts";
import { volumes } from "./components/volumes.ts";

const EVERY_NODE: readonly Builder[] = [
  containerd,
  containerTools,
  nvidia,
  gvisor,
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

/** A role is a list of builders, so no builder asks which role it is in. */
export const ROLES: Record<NodeSpec["role"], readonly Builder[]> = {
  Node: EVERY_NODE,
  APIServer: [...EVERY_NODE, ...API_SERVER_BUILDERS],
  ControlPlane: [...EVERY_NODE, ...API_SERVER_BUILDERS],
};
