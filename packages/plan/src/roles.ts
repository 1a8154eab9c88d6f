import type { Builder, NodeSpec } from "./builder.ts";
import { API_SERVER_BUILDERS } from "./components/api-server/index.ts";
import { basePackages } from "./components/base-packages.ts";
import { ciliumEtcd, ciliumMounts } from "./components/cilium.ts";
import { cloudConfig, cloudConfigUnlessExternal } from "./components/cloud-config.ts";
import { calico, ipv6Prefix, kubeRouter } from "./components/cluster-network.ts";
import { cniPlugins } from "./components/cni-plugins.ts";
import { containerTools } from "./components/container-tools.ts";
import { containerd } from "./components/containerd.ts";
import { channels } from "./components/control-plane/channels.ts";
import { controllerManager } from "./components/control-plane/controller-manager.ts";
import { etcdManager } from "./components/control-plane/etcd-manager.ts";
import { kopsController } from "./components/control-plane/kops-controller.ts";
import { scheduler } from "./components/control-plane/scheduler.ts";
import { firewall } from "./components/firewall.ts";
import { controlPlaneAndEtcdHosts, controlPlaneHosts, localApiHosts } from "./components/host-names.ts";
import { hostNetwork } from "./components/host-network.ts";
import { images } from "./components/images.ts";
import { kernel } from "./components/kernel.ts";
import { kubeProxy } from "./components/kube-proxy.ts";
import { kubectl } from "./components/kubectl.ts";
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
  calico,
  kubeRouter,
  hostNetwork,
  ipv6Prefix,
  volumes,
  kernel,
  firewall,
  basePackages,
  timeSync,
  logRotation,
  updatePolicy,
];

const SERVING_THE_API: readonly Builder[] = [...API_SERVER_BUILDERS, kubectl, cloudConfig, ciliumEtcd(0o600)];

const CONTROLLING: readonly Builder[] = [etcdManager, controllerManager, scheduler, kopsController, channels];

/** A role is a list of builders, so no builder asks which role it is in. */
export const ROLES: Record<NodeSpec["role"], readonly Builder[]> = {
  Node: [...EVERY_NODE, cloudConfigUnlessExternal, ciliumEtcd(0o400), controlPlaneHosts],
  APIServer: [...EVERY_NODE, ...SERVING_THE_API, controlPlaneAndEtcdHosts],
  ControlPlane: [...EVERY_NODE, ...SERVING_THE_API, ...CONTROLLING, localApiHosts],
};
