import type { BootConfig, NodeupConfig } from "@nodeboot/kops";
import type { HostFacts } from "../facts/index.ts";
import type { CertificateRequest, Task, TaskId } from "./task.ts";

export interface PlanInput {
  readonly boot: BootConfig;
  readonly config: NodeupConfig;
  /** What kops-controller sent with the config, by name. */
  readonly secrets: Readonly<Record<string, Uint8Array>>;
  readonly facts: HostFacts;
}

/** One component's share of the plan. Packages and certificates are pooled into one task each. */
export interface Contribution {
  readonly tasks?: readonly Task[];
  readonly packages?: readonly string[];
  readonly certificates?: readonly CertificateRequest[];
  /** The unit tasks that kubelet waits for. It waits for every task of another kind anyway. */
  readonly beforeKubelet?: readonly TaskId[];
  /** Tasks that can cut connections. They wait until everything has been fetched. */
  readonly disruptive?: readonly TaskId[];
  readonly notes?: readonly string[];
}

export type Builder = (input: PlanInput) => Contribution;
