import type { BootConfig, NodeupConfig } from "@nodeboot/kops";
import type { Attempt } from "../executor/executor.ts";
import type { CertificateRequest, Credentials } from "../pki/certificates.ts";
import type { Plan } from "../plan/assemble.ts";
import type { NodeSpec } from "../plan/builder.ts";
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
  /** Verified, plain data. */
  fetch(attempt: Attempt): Promise<Documents | Adopted>;
  /** Pure. `boot` is the boot config that the documents were fetched for. */
  read(documents: Documents, boot: BootConfig, accept: Accept): NodeSpec;
  issue(requests: readonly CertificateRequest[], attempt: Attempt): Promise<Credentials | Adopted>;
  /** The time by which certificates are judged: the issuer's, where ours is known to be wrong. */
  now(): number;
  /** Its part of doctor: the names of its links, and their trial, which ends in a plan if it gets that far. */
  readonly links: readonly string[];
  examine(exam: Examination, node: Promise<NodeEvidence | undefined>): Promise<Plan | undefined>;
}

export function specOf(
  config: NodeupConfig,
  secrets: Documents["secrets"] = {},
  caBundle = "",
  addresses: readonly string[] = [],
): NodeSpec {
  const decoded = Object.entries(secrets).map(([name, value]) => [name, Buffer.from(value, "base64")] as const);
  const cluster = { apiServer: `https://api.internal.${config.ClusterName}`, caBundle, addresses };
  return { role: "Node", cluster, config, secrets: Object.fromEntries(decoded) };
}
