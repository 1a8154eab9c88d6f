import { statfs } from "node:fs/promises";
import { type Imds, type InstanceIdentity, LIFECYCLE_STATE } from "@nodeboot/aws";
import { unlessMissing } from "@nodeboot/daemon";
import { isIpv6Only, type NodeupConfig, podsUseEnis, wantsNvidia } from "@nodeboot/kops";
import type { Root } from "../system/root.ts";
import { type DefaultUser, findDefaultUser } from "./default-user.ts";
import { claimsNewInterfaces, type Distribution, needsNftables, readDistribution } from "./distribution.ts";
import type { InstanceTypeInfo } from "./instance-type.ts";
import { kernelWithoutExtraModules } from "./kernel.ts";
import { findPrimaryInterface, readAddressBasedName, readLocalIpv4, readOwnNames } from "./network.ts";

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
  /** Where Auto Scaling is taking the instance, such as `InService`. Undefined outside a group. */
  readonly lifecycleState: string | undefined;
  /** The instance is on its way into a warm pool. */
  readonly warming: boolean;
  /** The primary private address. */
  readonly localIpv4?: string;
  /** Its name, such as `ens5`. */
  readonly primaryInterface?: string;
  readonly instanceType?: InstanceTypeInfo;
  readonly bpfMounted?: boolean;
  /** Every name and address of the instance, where it signs its own kubelet's certificate. */
  readonly ownNames?: readonly string[];
  readonly defaultUser?: DefaultUser;
  /** The running kernel's release, on a RHEL or Rocky 10 that lacks its kernel-modules-extra. */
  readonly kernelWithoutExtraModules?: string;
}

export interface FactInputs {
  readonly config: NodeupConfig;
  readonly identity: InstanceIdentity;
  readonly imds: Imds;
  readonly root: Root;
  readonly arch: Arch;
  /** Asks EC2, which a plain join has no need of. */
  readonly describeInstanceType: () => Promise<InstanceTypeInfo>;
}

/** Only reads. */
export async function gatherFacts(inputs: FactInputs, signal: AbortSignal): Promise<HostFacts> {
  const { config, identity, imds, root, arch } = inputs;
  const distribution = await readDistribution(root);
  const usesEnis = podsUseEnis(config.Networking);
  const needsType = (usesEnis && config.KubeletConfig.maxPods === undefined) || wantsNvidia(config);
  const [hasUplinks, lifecycleState, nodeName, localIpv4, primaryInterface, instanceType, bpfMounted, ownNames] =
    await Promise.all([
      root.exists(RESOLVED_UPLINKS),
      imds.optional(LIFECYCLE_STATE, signal),
      config.useIPBasedNodeNames ? readAddressBasedName(imds, identity, signal) : identity.instanceId,
      readAddressIfNeeded(inputs, signal),
      usesEnis && claimsNewInterfaces(distribution) ? findPrimaryInterface(imds, root, signal) : undefined,
      needsType ? inputs.describeInstanceType() : undefined,
      config.Networking.cilium ? isBpfMounted(root) : undefined,
      config.APIServerConfig ? readOwnNames(imds, identity, signal) : undefined,
    ]);
  return {
    arch,
    distribution,
    identity,
    nodeName,
    // These always run systemd-resolved, though it may not have written its list yet.
    usesResolved: hasUplinks || ["ubuntu", "flatcar"].includes(distribution.id),
    lifecycleState,
    warming: lifecycleState?.startsWith("Warmed:") ?? false,
    localIpv4,
    primaryInterface,
    instanceType,
    bpfMounted,
    ownNames,
    defaultUser: config.APIServerConfig ? await findDefaultUser(root, distribution) : undefined,
    kernelWithoutExtraModules: needsNftables(distribution) ? await kernelWithoutExtraModules(root) : undefined,
  };
}

/** Whether the instance's interfaces hold the addresses of pods beside its own. */
export function hasPodAddresses({ Networking }: NodeupConfig): boolean {
  return podsUseEnis(Networking) || Networking.cni?.usesSecondaryIP === true;
}

async function readAddressIfNeeded({ config, imds }: FactInputs, signal: AbortSignal): Promise<string | undefined> {
  const forKubelet = hasPodAddresses(config) && !isIpv6Only(config.Networking);
  return forKubelet || config.KubeProxy?.bindAddress === "@aws" ? readLocalIpv4(imds, signal) : undefined;
}

async function isBpfMounted(root: Root): Promise<boolean> {
  return (await unlessMissing(statfs(await root.locate("/sys/fs/bpf"))))?.type === BPF_FS_MAGIC;
}
