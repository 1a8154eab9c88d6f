import { formatProblem, KUBE_PROXY_SETTINGS, type KubeProxyConfig, reviewKubeProxy } from "@nodeboot/kops";
import { needsNftables } from "../../facts/distribution.ts";
import { layoutOf } from "../../facts/layout.ts";
import type { Contribution, PlanInput } from "../builder.ts";
import { certificateRequest, podKubeconfig, required } from "../credentials.ts";
import { file, ids, linesFile } from "../make-task.ts";
import { renderFlags } from "../render/settings.ts";
import { renderYaml } from "../render/yaml.ts";

const STATE_DIRECTORY = "/var/lib/kube-proxy";
const KUBECONFIG = `${STATE_DIRECTORY}/kubeconfig`;
const LOG_FILE = "/var/log/kube-proxy.log";

/** The SELinux context in which a pod may use host paths. */
const UNCONFINED = { type: "spc_t", level: "s0" };

interface HostPath {
  name: string;
  path: string;
  mountPath?: string;
  readOnly?: boolean;
  type?: string;
}

function hostPathsOf({ release, facts }: PlanInput): HostPath[] {
  return [
    { name: "logfile", path: LOG_FILE },
    { name: "kubeconfig", path: release.proxyMountsFolder ? STATE_DIRECTORY : KUBECONFIG, readOnly: true },
    { name: "modules", path: "/lib/modules", readOnly: true },
    {
      name: "ssl-certs-hosts",
      path: layoutOf(facts.distribution).caCertificates,
      mountPath: "/etc/ssl/certs",
      readOnly: true,
    },
    { name: "iptableslock", path: "/run/xtables.lock", type: "FileOrCreate" },
  ];
}

export function kubeProxy(input: PlanInput): Contribution {
  const { KubeProxy, KubernetesVersion } = input.config;
  if (!KubeProxy) return {};
  const { value: given, warnings } = reviewKubeProxy(KubeProxy, KubernetesVersion);
  const replacesMode = needsNftables(input.facts.distribution) && (given.proxyMode || "iptables") === "iptables";
  const settings = replacesMode ? { ...given, proxyMode: "nftables" } : given;
  // A running kubelet starts the pod at once, and a missing host path would be made as a directory.
  const [login, restart] = podKubeconfig(input, "kube-proxy", KUBECONFIG);
  const mounted = [login, file(LOG_FILE, "", { mode: 0o400, ifAbsent: true })];
  const manifest = renderYaml(pod(input, settings));
  const { nodeName } = input.facts;
  const renamed = (settings.hostnameOverride || nodeName) !== nodeName;
  return {
    tasks: [
      ...mounted,
      restart,
      linesFile("/etc/kubernetes/manifests/kube-proxy.manifest", manifest, { after: ids(mounted) }),
    ],
    certificates: [certificateRequest(input, "kube-proxy", { commonName: "system:kube-proxy" })],
    packages: settings.enabled && settings.proxyMode === "nftables" ? ["nftables"] : [],
    notes: [
      ...warnings.map(formatProblem),
      ...(renamed ? [`KubeProxy.hostnameOverride is replaced by ${nodeName}, as in kOps`] : []),
      ...(replacesMode && given.proxyMode ? ["KubeProxy.proxyMode is replaced by nftables, as in kOps"] : []),
    ],
  };
}

function pod(input: PlanInput, settings: KubeProxyConfig): object {
  const { cpuRequest, memoryRequest, cpuLimit, memoryLimit } = settings;
  const args = [`--log-file=${LOG_FILE}`, "--also-stdout", "/usr/local/bin/kube-proxy", ...flags(input, settings)];
  const hostPaths = hostPathsOf(input);
  const container = {
    name: "kube-proxy",
    image: required(settings.image, "KubeProxy.image").replace("-amd64", `-${input.facts.arch}`),
    command: ["/go-runner"],
    // kubelet would expand $(NAME), and reads $$ as one dollar sign.
    args: args.map((arg) => arg.replaceAll("$", "$&$&")),
    resources: {
      requests: { cpu: cpuRequest, memory: memoryRequest },
      limits: cpuLimit || memoryLimit ? { cpu: cpuLimit, memory: memoryLimit } : undefined,
    },
    securityContext: { privileged: true },
    volumeMounts: hostPaths.map(({ name, path, mountPath = path, readOnly }) => ({ name, mountPath, readOnly })),
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name: "kube-proxy",
      namespace: "kube-system",
      labels: { "k8s-app": "kube-proxy", "kubernetes.io/managed-by": "nodeup", tier: "node" },
    },
    spec: {
      hostNetwork: true,
      securityContext: input.config.containerdConfig.selinuxEnabled ? { seLinuxOptions: UNCONFINED } : undefined,
      priorityClassName: "system-node-critical",
      tolerations: [{ key: "CriticalAddonsOnly", operator: "Exists" }],
      containers: [container],
      volumes: hostPaths.map(({ name, path, type }) => ({ name, hostPath: { path, type } })),
    },
  };
}

function flags(input: PlanInput, settings: KubeProxyConfig): string[] {
  const fromTable = renderFlags(KUBE_PROXY_SETTINGS, {
    logLevel: 0,
    conntrackMaxPerCore: 131072,
    ...settings,
    master: settings.master || input.cluster.apiServer,
    bindAddress: settings.bindAddress === "@aws" ? input.facts.localIpv4 : settings.bindAddress,
    hostnameOverride: input.facts.nodeName,
  });
  return [...fromTable, `--kubeconfig=${KUBECONFIG}`, "--oom-score-adj=-998"].sort();
}
