import { type BootConfig, type NodeupConfig, roleOf } from "@nodeboot/kops";
import type { NodeSpec } from "./builder.ts";
import { CLUSTER_CA } from "./credentials.ts";

/** What a source has read beside the config. Secrets are in base64. */
type Fetched = {
  readonly [Kind in "secrets" | "manifests" | "signers"]?: Readonly<Record<string, string>> | undefined;
};

export function specOf(
  config: NodeupConfig,
  { secrets = {}, manifests = {}, signers = {} }: Fetched = {},
  boot: Partial<BootConfig> = {},
): NodeSpec {
  const role = config.ControlPlaneConfig ? "ControlPlane" : config.APIServerConfig ? "APIServer" : "Node";
  const named = boot.InstanceGroupRole ? (roleOf(boot as BootConfig) ?? role) : role;
  const decoded = Object.entries(secrets).map(([name, value]) => [name, Buffer.from(value, "base64")] as const);
  const [local, internal] = ["https://127.0.0.1", `https://api.internal.${config.ClusterName}`];
  const cluster = {
    apiServer: named === "Node" ? internal : local,
    proxyApiServer: named === "ControlPlane" ? local : internal,
    // The control plane's pods crash until etcd and the API are up.
    crashBackOff: named === "ControlPlane" ? "1m0s" : undefined,
    allowsGvisor: named === "Node",
    caBundle: boot.ConfigServer?.CACertificates ?? config.CAs[CLUSTER_CA] ?? "not known",
    addresses: boot.APIServerIPs ?? [],
    etcdAddresses: boot.EtcdIPs ?? [],
  };
  return { role: named, cluster, config, secrets: Object.fromEntries(decoded), manifests, signers };
}
