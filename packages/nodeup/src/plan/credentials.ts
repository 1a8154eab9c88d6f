import { DaemonError } from "@nodeboot/daemon";
import type { PlanInput } from "./builder.ts";
import { CONTAINERD_UNIT, fileId, unitId } from "./steps.ts";
import { BOOTSTRAP_TASK, type CertificateName, type CertificateRequest, type Task } from "./task.ts";

export const CA_FILE = "/srv/kubernetes/ca.crt";
const CLUSTER_CA = "kubernetes-ca";

export function apiServerUrl({ config }: PlanInput): string {
  return `https://api.internal.${config.ClusterName}`;
}

export function clusterCaBundle({ boot }: PlanInput): string {
  return required(boot.ConfigServer?.CACertificates, "ConfigServer.CACertificates");
}

export function certificateRequest(input: PlanInput, name: CertificateName): CertificateRequest {
  const keypairId = required(input.config.KeypairIDs[CLUSTER_CA], `KeypairIDs.${CLUSTER_CA}`);
  return { name, signer: CLUSTER_CA, keypairId, caBundle: clusterCaBundle(input) };
}

export function kubeconfig(input: PlanInput, name: CertificateName, path: string): Task {
  const server = apiServerUrl(input);
  return {
    id: fileId(path),
    kind: "credential",
    form: "kubeconfig",
    name,
    server,
    path,
    mode: 0o400,
    after: [BOOTSTRAP_TASK],
  };
}

/** The kubeconfig of a pod that reads it once, and so sees a new one only in a new container. */
export function podKubeconfig(input: PlanInput, name: CertificateName, path: string): [Task, Task] {
  const file = kubeconfig(input, name, path);
  const { address } = input.config.containerdConfig;
  const edges = { id: `Restart/${name}`, after: [file.id, unitId(CONTAINERD_UNIT)], triggers: [file.id] };
  return [file, { ...edges, kind: "pod-restart", container: name, address }];
}

export function pemFile(name: CertificateName, form: "certificate" | "key", path: string): Task {
  const mode = form === "key" ? 0o400 : 0o644;
  return { id: fileId(path), kind: "credential", form, name, path, mode, after: [BOOTSTRAP_TASK] };
}

export function required(value: string | undefined, path: string): string {
  if (value) return value;
  throw new DaemonError("CONFIG_INVALID", `${path} is required`, {
    retryable: false,
    hint: "run kops update cluster, then replace this instance",
  });
}
