import { DaemonError } from "@nodeboot/daemon";
import type { CertificateRequest } from "../pki/certificates.ts";
import type { PlanInput } from "./builder.ts";
import { CONTAINERD_UNIT, fileId, unitId } from "./make-task.ts";
import { BOOTSTRAP_TASK, type Task } from "./task.ts";

export const CA_FILE = "/srv/kubernetes/ca.crt";
const CLUSTER_CA = "kubernetes-ca";

export function certificateRequest(
  { config, cluster: { caBundle } }: PlanInput,
  name: string,
  subject: Pick<CertificateRequest, "commonName" | "organization" | "serves">,
): CertificateRequest {
  const keypairId = required(config.KeypairIDs[CLUSTER_CA], `KeypairIDs.${CLUSTER_CA}`);
  return { name, ...subject, signer: CLUSTER_CA, keypairId, caBundle };
}

export function kubeconfig(input: PlanInput, name: string, path: string): Task {
  const server = input.cluster.apiServer;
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
export function podKubeconfig(input: PlanInput, name: string, path: string): [Task, Task] {
  const file = kubeconfig(input, name, path);
  const { address } = input.config.containerdConfig;
  const edges = { id: `Restart/${name}`, after: [file.id, unitId(CONTAINERD_UNIT)], triggers: [file.id] };
  return [file, { ...edges, kind: "pod-restart", container: name, address }];
}

export function pemFile(name: string, form: "certificate" | "key", path: string): Task {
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
