import { createPublicKey } from "node:crypto";
import { KUBERNETES, type NodeupConfig, type Section } from "../cluster/node-config.ts";
import type { Authority } from "../controller/authority.ts";
import { API_SERVER_KEYSETS, KEYSETS } from "./keysets.ts";
import { manifestPaths } from "./manifests.ts";
import type { StateStore } from "./state-store.ts";

export type StoreRole = "ControlPlane" | "APIServer";

export interface StoreConfig extends NodeupConfig {
  APIServerConfig: Section & { KubeAPIServer: Section };
  CAs: Record<string, string>;
  ControlPlaneConfig?: { KubeControllerManager: Section; KubeScheduler: Section };
  channelsManifest?: string;
  etcdManifests?: string[];
  staticManifests?: { key: string; path: string }[];
}

const component = (name: string): Section => ({ image: `registry.k8s.io/${name}:v${KUBERNETES}`, logLevel: 2 });

/** kOps puts SPKI bytes under the PKCS#1 label. */
function publicKeyOf({ key }: Authority): string {
  const pem = createPublicKey(key).export({ type: "spki", format: "pem" }).toString();
  return pem.replaceAll("PUBLIC KEY", "RSA PUBLIC KEY");
}

function apiServer(cluster: string): Section {
  return {
    ...component("kube-apiserver"),
    allowPrivileged: true,
    anonymousAuth: false,
    apiAudiences: ["kubernetes.svc.default"],
    apiServerCount: 1,
    authorizationMode: "Node,RBAC",
    bindAddress: "0.0.0.0",
    enableAdmissionPlugins: ["NamespaceLifecycle", "NodeRestriction", "ServiceAccount"],
    etcdServers: ["https://127.0.0.1:4001"],
    etcdServersOverrides: ["/events#https://127.0.0.1:4002"],
    kubeletPreferredAddressTypes: ["InternalIP", "Hostname"],
    requestheaderAllowedNames: ["aggregator"],
    requestheaderExtraHeaderPrefixes: ["X-Remote-Extra-"],
    requestheaderGroupHeaders: ["X-Remote-Group"],
    requestheaderUsernameHeaders: ["X-Remote-User"],
    securePort: 443,
    serviceAccountIssuer: `https://api.internal.${cluster}`,
    serviceAccountJWKSURI: `https://api.internal.${cluster}/openid/v1/jwks`,
    serviceClusterIPRange: "100.64.0.0/13",
    storageBackend: "etcd3",
  };
}

function controlPlaneParts(cluster: string, group: string, store: StateStore): Partial<StoreConfig> {
  const { main, events, channels } = manifestPaths(group);
  return {
    ControlPlaneConfig: {
      KubeControllerManager: {
        ...component("kube-controller-manager"),
        allocateNodeCIDRs: true,
        cloudProvider: "external",
        clusterCIDR: "100.96.0.0/11",
        clusterName: cluster,
        configureCloudRoutes: false,
        leaderElection: { leaderElect: true },
        useServiceAccountCredentials: true,
      },
      KubeScheduler: { ...component("kube-scheduler"), leaderElection: { leaderElect: true } },
    },
    EtcdClusterNames: ["main", "events"],
    channelsManifest: store.url(channels),
    etcdManifests: [store.url(main), store.url(events)],
  };
}

/** A worker's config, with what kOps 1.36 adds for this role. */
export function storeConfig(plain: NodeupConfig, role: StoreRole, group: string, store: StateStore): StoreConfig {
  const cluster = String(plain.ClusterName);
  const isControlPlane = role === "ControlPlane";
  const keysets = (isControlPlane ? KEYSETS : API_SERVER_KEYSETS).map((name) => ({ name, ...store.keysets[name] }));
  const authorities = keysets.filter(({ name }) => name !== "service-account");
  const label = `node-role.kubernetes.io/${isControlPlane ? "control-plane" : "api-server"}`;
  const pkiLabel = isControlPlane ? { "kops.k8s.io/kops-controller-pki": "" } : {};
  return {
    ...plain,
    APIServerConfig: {
      API: { dns: {}, publicName: `api.${cluster}` },
      ClusterDNSDomain: "cluster.local",
      KubeAPIServer: apiServer(cluster),
      ServiceAccountPublicKeys: publicKeyOf(store.keysets["service-account"].named),
    },
    CAs: Object.fromEntries(authorities.map(({ name, named, newer }) => [name, named.certificate + newer.certificate])),
    KeypairIDs: Object.fromEntries(keysets.map(({ name, named }) => [name, named.keypairId])),
    KubeletConfig: {
      ...plain.KubeletConfig,
      nodeLabels: { "kops.k8s.io/instancegroup": group, [label]: "", ...pkiLabel },
      taints: [`${label}=:NoSchedule`],
    },
    configStore: { keypairs: store.url("pki"), secrets: store.url("secrets") },
    staticManifests: [{ key: "kube-apiserver-healthcheck", path: manifestPaths(group).healthcheck }],
    ...(isControlPlane ? controlPlaneParts(cluster, group, store) : {}),
  };
}
