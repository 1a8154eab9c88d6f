import { isIP } from "node:net";
import { KUBE_PROXY_SETTINGS, type KubeProxyConfig } from "./kube-proxy-settings.ts";
import { parseQuantity } from "./quantity.ts";
import { kubernetesMinor, milliseconds, Review, type Reviewed } from "./review.ts";

/** The settings with which this version of kube-proxy starts, in a pod that kubelet accepts. */
export function reviewKubeProxy(given: KubeProxyConfig, kubernetesVersion: string): Reviewed<KubeProxyConfig> {
  const review = new Review("KubeProxy", KUBE_PROXY_SETTINGS, given, kubernetesMinor(kubernetesVersion));
  review.applyTable();
  const { value, minor } = review;
  if (value.proxyMode === "userspace" && minor >= 26) review.leaveOut("proxyMode", "Kubernetes 1.26 removed userspace");
  if (value.proxyMode === "nftables" && (minor < 29 || !review.isGateOn("NFTablesProxyMode", 31))) {
    review.leaveOut("proxyMode", "nftables needs the feature gate NFTablesProxyMode, which is on from Kubernetes 1.31");
  }
  const families = new Set<number>();
  review.sift("clusterCIDR", (block) => {
    const family = cidrFamily(block);
    if (family === 0 || families.has(family)) return "there can be one CIDR block of each address family";
    families.add(family);
    return false;
  });
  review.sift("ipvsExcludeCIDRs", (block) => cidrFamily(block) === 0 && "it is no CIDR block");
  if (value.metricsBindAddress && !isListenAddress(value.metricsBindAddress)) {
    review.leaveOut("metricsBindAddress", "it must be an IP address, with or without a port");
  }
  if (milliseconds(value.ipvsMinSyncPeriod) > milliseconds(value.ipvsSyncPeriod ?? "30s")) {
    review.leaveOut("ipvsMinSyncPeriod", "it must be at most ipvsSyncPeriod (30s unless set)");
  }
  for (const resource of ["cpu", "memory"] as const) {
    const limit = value[`${resource}Limit`];
    if (parseQuantity(value[`${resource}Request`]) > parseQuantity(limit)) {
      review.mend(`${resource}Request`, limit, `cut to ${resource}Limit`);
    }
  }
  return { value, warnings: review.warnings };
}

function cidrFamily(block: string): number {
  const [, address = "", bits] = /^(.+)\/(\d{1,3})$/.exec(block) ?? [];
  const family = isIP(address);
  return Number(bits) <= (family === 4 ? 32 : 128) ? family : 0;
}

function isListenAddress(text: string): boolean {
  const [, v6, v4 = "", port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(text) ?? [];
  return isIP(text) !== 0 || (isIP(v6 ?? v4) !== 0 && Number(port) >= 1 && Number(port) <= 65535);
}
