import { kubernetesMinor, parseNodeupConfig, roleOf } from "@nodeboot/kops";
import { distributionNamedBy } from "@nodeboot/plan";
import type { Draft, Model } from "../model.ts";
import { type Field, overlay } from "./field.ts";
import { controlPlanePlaces, draftApiServer, draftControlPlane } from "./kops-control-plane.ts";

const UNWRITTEN = "written by kOps";
const ASSETS = [
  "kubelet",
  "kubectl",
  "ecr-credential-provider-linux-amd64",
  "runc.amd64",
  "containerd.tgz",
  "cni.tgz",
  "crictl-.tgz",
  "nerdctl-.tgz",
];
const KEYSETS = [
  "kubernetes-ca",
  "apiserver-aggregator-ca",
  "service-account",
  "etcd-clients-ca",
  "etcd-clients-ca-cilium",
  ...["main", "events"].flatMap((etcd) => [`etcd-manager-ca-${etcd}`, `etcd-peers-ca-${etcd}`]),
];
const NETWORKS = ["amazonVPC", "calico", "cilium", "cni", "flannel", "kindnet", "kubeRouter"];

/**
 * What kOps would serve to this group, so that nodeup's own checks can test it. The operator's settings are as written.
 * What kOps works out, such as assets and keys, is only a placeholder.
 */
export function draftConfigs(group: Field, cluster: Field | undefined): Partial<Model> {
  const [own, { about }] = [group.get("spec"), group.at];
  const shared = (cluster ?? group.holding({})).about(about).get("spec");
  const boot = {
    CloudProvider: "aws",
    ClusterName: cluster?.get("metadata", "name").text?.toLowerCase() ?? about?.cluster,
    InstanceGroupRole: own.get("role").text?.replace("-", "") ?? "",
    NodeupConfigHash: "",
    ConfigServer: { servers: [], CACertificates: UNWRITTEN },
    ConfigBase: shared.get("configBase").or(shared.get("configStore", "base")).text ?? "s3://",
  };
  const role = roleOf(boot);
  if (!role) return {};

  const forRole = (list: Field): Field[] =>
    list.items().filter((item) => {
      const names = item.get("roles").texts();
      const roles = names.map((name) => roleOf({ ...boot, InstanceGroupRole: name.replace("-", "") }));
      return roles.length === 0 || roles.includes(role);
    });
  const hooks = [own, shared].map((spec) => forRole(spec.get("hooks")));
  const fileAssets = [own, shared].flatMap((spec) => forRole(spec.get("fileAssets")));
  const mounts = own.list("volumeMounts");
  const ofCluster =
    role === "ControlPlane" ? shared.get("masterKubelet").or(shared.get("controlPlaneKubelet")) : shared.get("kubelet");
  const kubelets = [ofCluster, own.get("kubelet")];
  const containerds = [shared.get("containerd"), own.get("containerd")];
  const networks = NETWORKS.filter((name) => shared.get("networking", name).exists);
  const dns = shared.get("topology").or(shared.get("networking", "topology")).get("dns");
  const usesNoneDNS = (typeof dns.raw === "object" ? dns.get("type") : dns).is("none");
  const everyKeyset = Object.fromEntries(KEYSETS.map((name) => [name, UNWRITTEN]));
  // Of the workers' kubelet settings, a control plane gets only the taints.
  const taints = [...new Set([shared.get("kubelet"), ...kubelets, own].flatMap((part) => part.get("taints").texts()))];
  const KubernetesVersion = shared.get("kubernetesVersion").text ?? "";
  const containerdVersion = kubernetesMinor(KubernetesVersion) < 32 ? "1.7.32" : "2.3.4";

  const config = {
    ClusterName: boot.ClusterName ?? "cluster",
    KubernetesVersion,
    Assets: { amd64: ASSETS.map((name) => `${"0".repeat(64)}@https://assets.invalid/${name}`) },
    CAs: everyKeyset,
    KeypairIDs: everyKeyset,
    KubeletConfig: { ...kubeletDefaults(ofCluster, networks.includes("amazonVPC")), ...overlay(kubelets), taints },
    KubeProxy: shared.get("kubeProxy", "enabled").is("false")
      ? undefined
      : { image: "kube-proxy", cpuRequest: "100m", ...overlay([shared.get("kubeProxy")]) },
    containerdConfig: { version: containerdVersion, sandboxImage: "pause", ...overlay(containerds) },
    Networking: { serviceClusterIPRange: "100.64.0.0/13", ...Object.fromEntries(networks.map((name) => [name, {}])) },
    UsesKubenet: shared.get("networking", "kubenet").exists,
    usesNoneDNS,
    NTPUnmanaged: shared.get("ntp", "managed").is("false"),
    UpdatePolicy: own.get("updatePolicy").or(shared.get("updatePolicy")).text ?? "automatic",
    packages: [shared, own].flatMap((spec) => spec.get("packages").texts()),
    SysctlParameters: [own, shared].flatMap((spec) => spec.get("sysctlParameters").texts()),
    Hooks: hooks.map((list) => list.map(hookOf)),
    FileAssets: fileAssets.map(({ raw }) => raw),
    VolumeMounts: mounts.map(({ raw }) => raw),
    ...(role !== "Node" && { APIServerConfig: draftApiServer(shared, UNWRITTEN) }),
    ...(role === "ControlPlane" && controlPlanePart(shared)),
  };

  const keysOf = (section: string, parts: readonly Field[]): Draft["places"] =>
    parts.flatMap((part) => part.entries().map(([key, field]) => [`${section}.${key}`, field] as const));
  const itemsOf = (section: string, items: readonly Field[]): Draft["places"] =>
    items.map((item, index) => [`${section}[${index}]`, item]);
  const places: Draft["places"] = [
    ["image", own.get("image")],
    ...hooks.flatMap((list, index) => itemsOf(`Hooks[${index}]`, list)),
    ...itemsOf("FileAssets", fileAssets),
    ...itemsOf("VolumeMounts", mounts),
    ["KubeletConfig.taints", own.get("taints")],
    ...keysOf("KubeletConfig", kubelets),
    ...keysOf("containerdConfig", containerds),
    ...keysOf("KubeProxy", [shared.get("kubeProxy")]),
    ...(role === "Node" ? [] : controlPlanePlaces(shared)),
  ];
  const text = JSON.stringify(config, (_, value: unknown) => (typeof value === "bigint" ? Number(value) : value));
  const draft = {
    at: group.at,
    boot: { ...boot, APIServerIPs: usesNoneDNS ? ["192.0.2.1"] : [] },
    config: parseNodeupConfig(text),
    hasCluster: cluster !== undefined,
    distribution: distributionNamedBy(own.get("image").text ?? ""),
    places,
  };
  return { drafts: [draft] };
}

/**
 * For a cluster whose control plane has no InstanceGroup among the files. That group may have hooks and fileAssets of
 * its own, for which one hook stands in, so no setting is refused for a file.
 */
export function draftAbsentControlPlane(cluster: Field): Partial<Model> {
  const group = cluster.holding({ spec: { role: "ControlPlane", hooks: [{ name: "unknown" }] } });
  const { drafts = [] } = draftConfigs(group, cluster);
  const onlyAt = controlPlanePlaces(cluster.get("spec")).map(([, { at }]) => at.path);
  return { drafts: drafts.map((draft) => ({ ...draft, onlyAt })) };
}

/** What kOps fills in where the Cluster says nothing, before an instance group's settings go on top. */
function kubeletDefaults(ofCluster: Field, usesVpcCni: boolean): object {
  const hasGracePeriod = !usesVpcCni && !ofCluster.get("shutdownGracePeriod").exists;
  return {
    podManifestPath: "/etc/kubernetes/manifests",
    cloudProvider: "external",
    cgroupRoot: "/",
    cgroupDriver: "systemd",
    ...(hasGracePeriod && { shutdownGracePeriod: "30s", shutdownGracePeriodCriticalPods: "10s" }),
  };
}

/** v1alpha2 says `disabled`. */
function hookOf(hook: Field): object {
  const { disabled, ...rest } = overlay([hook]);
  return disabled === true ? { ...rest, enabled: false } : rest;
}

function controlPlanePart(spec: Field): object {
  return {
    ControlPlaneConfig: draftControlPlane(spec),
    EtcdClusterNames: ["main", "events"],
    channelsManifest: "s3://channels.yaml",
    discoveryServiceWithUniverse: spec.get("serviceAccountIssuerDiscovery", "discoveryService").exists ? {} : undefined,
  };
}
