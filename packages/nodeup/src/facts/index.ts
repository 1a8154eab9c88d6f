import { stat, statfs } from "node:fs/promises";
import type { Imds, InstanceIdentity } from "@nodeboot/aws";
import { unlessMissing } from "@nodeboot/daemon";
import type { BootConfig, NodeupConfig } from "@nodeboot/kops";
import type { Root } from "../host/root.ts";
import { type Distribution, readDistribution } from "./distribution.ts";

export type Arch = "amd64" | "arm64";

/** Where systemd-resolved lists the real name servers, which pods can reach; its loopback stub they cannot. */
export const RESOLVED_UPLINKS = "/run/systemd/resolve/resolv.conf";
const BPF_FS_MAGIC = 0xcafe4a11;

/** All that a plan may know of the machine. An optional fact is gathered only for a config that needs it. */
export interface HostFacts {
  readonly arch: Arch;
  readonly distribution: Distribution;
  readonly identity: InstanceIdentity;
  readonly nodeName: string;
  readonly usesResolved: boolean;
  /** The primary private address. */
  readonly localIpv4?: string;
  readonly bpfMounted?: boolean;
}

export interface FactInputs {
  readonly boot: BootConfig;
  readonly config: NodeupConfig;
  readonly identity: InstanceIdentity;
  readonly imds: Imds;
  readonly root: Root;
  readonly arch: Arch;
}

/** Only reads. */
export async function gatherFacts(inputs: FactInputs, signal: AbortSignal): Promise<HostFacts> {
  const { config, identity, imds, root, arch } = inputs;
  const needsAddress = config.KubeProxy?.bindAddress === "@aws" || config.Networking.cni?.usesSecondaryIP;
  const [distribution, hasUplinks, localIpv4, bpfMounted] = await Promise.all([
    readDistribution(root),
    exists(root, RESOLVED_UPLINKS),
    needsAddress ? readLocalIpv4(imds, signal) : undefined,
    config.Networking.cilium ? isBpfMounted(root) : undefined,
  ]);
  // Ubuntu always runs systemd-resolved, though it may not have written its list yet.
  const usesResolved = hasUplinks || distribution.id === "ubuntu";
  return { arch, distribution, identity, nodeName: identity.instanceId, usesResolved, localIpv4, bpfMounted };
}

async function exists(root: Root, path: string): Promise<boolean> {
  return (await unlessMissing(stat(await root.locate(path)))) !== undefined;
}

async function readLocalIpv4(imds: Imds, signal: AbortSignal): Promise<string | undefined> {
  return /\S+/.exec(await imds.required("meta-data/local-ipv4", signal))?.[0];
}

async function isBpfMounted(root: Root): Promise<boolean> {
  return (await unlessMissing(statfs(await root.locate("/sys/fs/bpf"))))?.type === BPF_FS_MAGIC;
}
