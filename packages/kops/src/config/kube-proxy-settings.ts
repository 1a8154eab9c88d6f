import type { Settings, SettingTable } from "./settings.ts";

/** Every field of kOps's KubeProxy. Those without a flag shape the pod. */
export const KUBE_PROXY_SETTINGS = {
  bindAddress: { type: "bindAddress", flag: "bind-address" },
  clusterCIDR: { type: "text", flag: "cluster-cidr" },
  conntrackMaxPerCore: { type: "integer", flag: "conntrack-max-per-core" },
  conntrackMin: { type: "integer", flag: "conntrack-min" },
  featureGates: { type: "gates", flag: "feature-gates" },
  hostnameOverride: { type: "text", flag: "hostname-override" },
  ipvsExcludeCIDRs: { type: "list", flag: "ipvs-exclude-cidrs" },
  ipvsMinSyncPeriod: { type: "duration", flag: "ipvs-min-sync-period" },
  ipvsScheduler: { type: "text", flag: "ipvs-scheduler" },
  ipvsSyncPeriod: { type: "duration", flag: "ipvs-sync-period" },
  logLevel: { type: "integer", flag: "v" },
  master: { type: "text", flag: "master" },
  metricsBindAddress: { type: "text", flag: "metrics-bind-address" },
  proxyMode: { type: "text", flag: "proxy-mode" },

  cpuLimit: { type: "quantity" },
  cpuRequest: { type: "quantity" },
  enabled: { type: "boolean" },
  image: { type: "text" },
  memoryLimit: { type: "quantity" },
  memoryRequest: { type: "quantity" },
} as const satisfies SettingTable;

export type KubeProxyConfig = Settings<typeof KUBE_PROXY_SETTINGS>;
