import { DaemonError, errorMessage, parseHostsLine, type Runtime, withTimeout } from "@nodeboot/daemon";
import { apiNames, CONTROLLER_PORT } from "@nodeboot/kops";
import type { Cloud, Effects } from "./effects.ts";
import { Retries } from "./retries.ts";

// A set that exists is kept without the config, so a state store that hangs must not hold that up for long.
const CONFIG_TIMEOUT_MS = 5000;

/**
 * Whether the cluster has records in Route53. Permissions cannot tell: a role that lacks them may be the fault that we
 * exist to report, and a dns=none cluster may have them for external-dns.
 */
export type DnsMode =
  | { readonly kind: "route53" | "none"; readonly evidence: string }
  | { readonly kind: "unknown"; readonly problem: DaemonError };

export function noHostedZone(evidence: string): DaemonError {
  return new DaemonError("NO_HOSTED_ZONE", `${evidence}, so there is no record to keep`, { retryable: false });
}

function isLocalName(cluster: string | undefined): boolean {
  return cluster?.endsWith(".k8s.local") ?? false;
}

/** Evidence, found without calling AWS, that the cluster has no records. The cluster's name may be unknown. */
export async function localSignOfNoDns(
  cluster: string | undefined,
  hostsFile: Effects["hostsFile"],
): Promise<string | undefined> {
  if (isLocalName(cluster)) return `${cluster} uses gossip or no DNS`;
  // No fault in this file may keep the record from being written.
  const hosts = (await hostsFile.read().catch(() => undefined)) ?? "";
  // Only on a control plane without DNS does nodeup point the API's name at loopback.
  const block = /^# Begin host entries managed by kops.*\r?\n([^]*?)^# End/m.exec(hosts)?.[1] ?? "";
  const lines = block.toLowerCase().split("\n").map(parseHostsLine);
  const api = apiNames(cluster ?? "").internal;
  const found = lines.some(
    ({ address, names }) =>
      address === "127.0.0.1" && names.some((name) => (cluster ? name === api : name.startsWith(api))),
  );
  return found ? `${cluster ?? "this cluster"} has dns=none` : undefined;
}

/** Learns the mode from this instance's config or, while that cannot be read, from what nodeup has done here. */
export class DnsModeFinder {
  readonly #cluster: string | undefined;
  readonly #cloud: Cloud;
  readonly #effects: Effects;
  readonly #runtime: Pick<Runtime, "clock" | "log">;
  readonly #retries: Retries;
  #fromConfig: DnsMode | undefined;
  #configFailure = { message: "", retryAt: -Infinity };
  #controllerHasAnswered = false;
  #finding: Promise<DnsMode> | undefined;

  constructor(cluster: string | undefined, cloud: Cloud, effects: Effects, runtime: Runtime) {
    this.#cluster = cluster;
    this.#cloud = cloud;
    this.#effects = effects;
    this.#runtime = runtime;
    this.#retries = new Retries(runtime.random);
  }

  /** Callers that overlap share one answer. It rejects only when the signal aborts. */
  find(signal: AbortSignal): Promise<DnsMode> {
    this.#finding ??= this.#find(signal).finally(() => (this.#finding = undefined));
    return this.#finding;
  }

  async #find(signal: AbortSignal): Promise<DnsMode> {
    const { probe, hostsFile } = this.#effects;
    if (!this.#controllerHasAnswered && !isLocalName(this.#cluster))
      this.#fromConfig ??= await this.#readConfig(signal);
    if (this.#fromConfig) return this.#fromConfig;

    // nodeup writes /etc/hosts before it starts kubelet. So the file is final if it is read after a pod has answered.
    for (const { address } of this.#cloud.addresses)
      this.#controllerHasAnswered ||= await probe(address, CONTROLLER_PORT, signal);
    const sign = await localSignOfNoDns(this.#cluster, hostsFile);
    if (sign) return { kind: "none", evidence: sign };
    if (this.#controllerHasAnswered)
      return { kind: "route53", evidence: "kops-controller answers here, and /etc/hosts shows no sign of dns=none" };
    const message = `no record is created until it is known that the cluster uses DNS: ${this.#configFailure.message}`;
    const hint = "do nothing; protokube will know once kops-controller answers on this instance";
    return { kind: "unknown", problem: new DaemonError("DNS_MODE_UNKNOWN", message, { hint }) };
  }

  async #readConfig(parent: AbortSignal): Promise<DnsMode | undefined> {
    const { clock, log } = this.#runtime;
    if (clock.monotonic() < this.#configFailure.retryAt) return undefined;
    try {
      const { cluster, usesDns } = await withTimeout(clock, CONFIG_TIMEOUT_MS, parent, this.#cloud.clusterConfig);
      if (cluster !== (this.#cluster ?? cluster)) throw new Error(`it is of another cluster, ${cluster}`);
      if (!usesDns) return { kind: "none", evidence: `${cluster} has dns=none` };
      return { kind: "route53", evidence: `the config of ${cluster} says that it uses DNS` };
    } catch (error) {
      parent.throwIfAborted();
      const message = `this instance's config cannot be used: ${errorMessage(error)}`;
      log.debug(message);
      this.#configFailure = { message, retryAt: this.#retries.nextAttemptAt(clock.monotonic()) };
      return undefined;
    }
  }
}
