import { type BootConfig, type NodeupConfig, roleOf } from "@nodeboot/kops";
import type { Attempt } from "../executor/executor.ts";
import type { CertificateRequest, Credentials, SignerName } from "../pki/certificates.ts";
import type { Plan } from "../plan/assemble.ts";
import type { NodeSpec } from "../plan/builder.ts";
import { CLUSTER_CA } from "../plan/credentials.ts";
import type { Documents } from "../state/node-state.ts";
import type { Accept } from "./config-files.ts";
import type { Examination, NodeEvidence } from "./examination.ts";

/** The node is Ready on the credentials that this machine holds, and the source gives a Ready node nothing. */
export const ADOPTED = "adopted";
export type Adopted = typeof ADOPTED;

/** Where a node's config and certificates come from. */
export interface Source {
  readonly boot: BootConfig;
  /** In words, for the log. */
  readonly name: string;
  /** Saved documents are reused while this matches. */
  readonly key: string;
  /** Verified, plain data. A source that reads more than the config lets `vet` refuse the config first. */
  fetch(attempt: Attempt, vet?: (text: string) => Promise<void>): Promise<Documents | Adopted>;
  /** Pure. `boot` is the boot config that the documents were fetched for. */
  read(documents: Documents, boot: BootConfig, accept: Accept): NodeSpec;
  issue(
    requests: readonly CertificateRequest[],
    attempt: Attempt,
    keyFiles: readonly string[],
  ): Promise<Credentials | Adopted>;
  /** Of a source that signs on this machine. The key may already lie in one of `keyFiles`. */
  signingKey?(signer: SignerName, attempt: Attempt, keyFiles: readonly string[]): Promise<string>;
  /** The time by which certificates are judged: the issuer's, where ours is known to be wrong. */
  now(): number;
  /** Its part of doctor: the names of its links, and their trial, which ends in a plan if it gets that far. */
  readonly links: readonly string[];
  examine(exam: Examination, node: Promise<NodeEvidence | undefined>): Promise<Plan | undefined>;
}

export function specOf(
  config: NodeupConfig,
  { secrets = {}, manifests = {}, signers = {} }: Partial<Documents> = {},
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
