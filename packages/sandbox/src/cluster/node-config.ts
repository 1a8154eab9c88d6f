import { stringify } from "yaml";
import { tarGz } from "../assets/archive.ts";
import type { AssetServer } from "../assets/server.ts";

export type Section = Record<string, unknown>;

/** nodeupconfig.yaml, with its keys as kOps spells them. */
export interface NodeupConfig extends Section {
  Assets: Record<"amd64" | "arm64", string[]>;
  KeypairIDs: Record<string, string>;
  KubeletConfig: Section;
  KubeProxy?: Section;
  Networking: Section;
  containerdConfig: Section;
}

/** kube_env.yaml. */
export interface AnyBootConfig extends Section {
  NodeupConfigHash: string;
}

export interface BootConfig extends AnyBootConfig {
  ConfigServer: Section & { CACertificates: string; servers: string[] };
}

/** kOps reads and writes YAML 1.1, in which more words need quotes. */
export function toYaml(value: unknown): string {
  return stringify(value, { version: "1.1", lineWidth: 0, indentSeq: false, aliasDuplicateObjects: false });
}

export const KUBERNETES = "1.36.1";
const CONTAINERD = "2.2.4";
const RUNC = "1.3.5";
const CNI = "1.6.2";
const CNI_PLUGINS = (
  "bandwidth bridge dhcp dummy firewall host-device host-local ipvlan loopback " +
  "macvlan portmap ptp sbr static tap tuning vlan vrf"
).split(" ");

function offerFor(assets: AssetServer, arch: string): string[] {
  const program = (name: string): string => `#!/bin/sh\necho "placeholder for ${name} on ${arch}"\n`;
  const archive = (directory: string, names: readonly string[]): Buffer =>
    tarGz({ [directory]: "", ...Object.fromEntries(names.map((name) => [directory + name, program(name)])) });
  const files = {
    [`/dl.k8s.io/release/v${KUBERNETES}/bin/linux/${arch}/kubelet`]: program("kubelet"),
    [`/dl.k8s.io/release/v${KUBERNETES}/bin/linux/${arch}/kubectl`]: program("kubectl"),
    [`/artifacts.k8s.io/binaries/cloud-provider-aws/v1.31.7/linux/${arch}/ecr-credential-provider-linux-${arch}`]:
      program("ecr-credential-provider"),
    [`/github.com/containernetworking/plugins/releases/download/v${CNI}/cni-plugins-linux-${arch}-v${CNI}.tgz`]:
      archive("./", CNI_PLUGINS),
    [`/github.com/containerd/containerd/releases/download/v${CONTAINERD}/containerd-${CONTAINERD}-linux-${arch}.tar.gz`]:
      archive("bin/", ["containerd", "containerd-shim-runc-v2", "containerd-stress", "ctr"]),
    [`/github.com/opencontainers/runc/releases/download/v${RUNC}/runc.${arch}`]: program("runc"),
  };
  return Object.entries(files).map(([path, content]) => assets.add(path, content).reference);
}

/** Serves a stand-in for each download of a plain worker, under the path of the real one. */
export function offerPlaceholders(assets: AssetServer): NodeupConfig["Assets"] {
  return { amd64: offerFor(assets, "amd64"), arm64: offerFor(assets, "arm64") };
}

export function plainWorkerConfig(
  cluster: string,
  group: string,
  keypairId: string,
  assets: NodeupConfig["Assets"],
): NodeupConfig {
  return {
    Assets: structuredClone(assets),
    CAs: {},
    ClusterName: cluster,
    Hooks: [null, null],
    InstallCNIAssets: true,
    KeypairIDs: { "kubernetes-ca": keypairId },
    KubeProxy: {
      clusterCIDR: "100.96.0.0/11",
      cpuRequest: "100m",
      image: `registry.k8s.io/kube-proxy:v${KUBERNETES}`,
      logLevel: 2,
    },
    KubeletConfig: {
      anonymousAuth: false,
      cgroupDriver: "systemd",
      cgroupRoot: "/",
      cloudProvider: "external",
      clusterDNS: "100.64.0.10",
      clusterDomain: "cluster.local",
      enableDebuggingHandlers: true,
      evictionHard: "memory.available<100Mi,nodefs.available<10%,imagefs.available<10%",
      kubeconfigPath: "/var/lib/kubelet/kubeconfig",
      logLevel: 2,
      nodeLabels: { "kops.k8s.io/instancegroup": group, "node-role.kubernetes.io/node": "" },
      podManifestPath: "/etc/kubernetes/manifests",
      protectKernelDefaults: true,
      shutdownGracePeriod: "30s",
      shutdownGracePeriodCriticalPods: "10s",
    },
    KubernetesVersion: KUBERNETES,
    Networking: { nonMasqueradeCIDR: "100.64.0.0/10", serviceClusterIPRange: "100.64.0.0/13" },
    UpdatePolicy: "automatic",
    containerdConfig: {
      logLevel: "info",
      runc: { version: RUNC },
      sandboxImage: "registry.k8s.io/pause:3.10.1",
      version: CONTAINERD,
    },
    usesLegacyGossip: false,
    usesNoneDNS: false,
  };
}
