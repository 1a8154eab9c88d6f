import { isIP } from "node:net";
import * as z from "zod/mini";
import { line, opaque, struct, textThat } from "./values.ts";

/** The part of the cluster's networking that kOps hands to an instance. */
export interface NetworkingConfig {
  readonly nonMasqueradeCIDR?: string;
  readonly serviceClusterIPRange?: string;
  readonly egressProxy?: {
    readonly httpProxy?: { readonly host?: string; readonly port?: number };
    readonly excludes?: string;
  };
  readonly amazonVPC?: object;
  readonly calico?: { readonly wireguardEnabled?: boolean };
  readonly cilium?: { readonly ipam?: string };
  readonly cni?: { readonly usesSecondaryIP?: boolean };
  readonly flannel?: object;
  readonly kindnet?: object;
  readonly kubeRouter?: object;
}

export function networkingSchema(): z.ZodMiniType<NetworkingConfig> {
  const cidr = textThat((text) => text === "" || isIP(/^(.+)\/\d{1,3}$/.exec(text)?.[1] ?? "") !== 0, "a CIDR block");
  return struct({
    networkID: line(),
    nonMasqueradeCIDR: cidr,
    serviceClusterIPRange: cidr,
    egressProxy: struct({ httpProxy: struct({ host: line(), port: z.int() }), excludes: z.string() }),
    amazonVPC: opaque(),
    calico: struct({ wireguardEnabled: z.boolean() }),
    cilium: struct({ ipam: line() }),
    cni: struct({ usesSecondaryIP: z.boolean() }),
    flannel: opaque(),
    kindnet: opaque(),
    kubeRouter: opaque(),
  });
}

export function isIpv6Only({ nonMasqueradeCIDR = "" }: NetworkingConfig): boolean {
  return nonMasqueradeCIDR.includes(":");
}

/** Whether pods get VPC addresses, on network interfaces that the CNI attaches. */
export function podsUseEnis({ amazonVPC, cilium }: NetworkingConfig): boolean {
  return amazonVPC !== undefined || cilium?.ipam === "eni";
}
