import { isIPv4, SocketAddress } from "node:net";
import type { NodeupConfig } from "@nodeboot/kops";
import { required } from "../../credentials.ts";

export function internalApiName({ ClusterName }: NodeupConfig): string {
  return `api.internal.${ClusterName}`;
}

/** Every name and address by which a client may know the API server. */
export function apiServerNames(config: NodeupConfig): string[] {
  const { API, ClusterDNSDomain } = config.APIServerConfig ?? {};
  const names = [
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    `kubernetes.default.svc.${required(ClusterDNSDomain, "APIServerConfig.ClusterDNSDomain")}`,
    API?.publicName ?? "",
    internalApiName(config),
    ...(API?.additionalSANs ?? []),
    ...(config.ApiserverAdditionalIPs ?? []),
    firstAddressIn(required(config.Networking.serviceClusterIPRange, "Networking.serviceClusterIPRange")),
    "127.0.0.1",
  ];
  return [...new Set(names.map((name) => name.trim()).filter(Boolean))];
}

/** The one after the network's own, which the service `kubernetes` gets. */
function firstAddressIn(cidr: string): string {
  const [address = "", prefix] = cidr.split("/");
  const [width, groups] = isIPv4(address) ? [8, address.split(".").map(Number)] : [16, ipv6Groups(address)];
  const first = groups.map((group, index) => {
    const hostBits = Math.min(width, Math.max(0, (index + 1) * width - Number(prefix)));
    return ((group >> hostBits) << hostBits) + (index === groups.length - 1 ? 1 : 0);
  });
  if (isIPv4(address)) return first.join(".");
  return new SocketAddress({ family: "ipv6", address: first.map((group) => group.toString(16)).join(":") }).address;
}

function ipv6Groups(address: string): number[] {
  const [head = [], tail = []] = address.split("::").map((half) => half.split(":").filter(Boolean));
  const zeros = Array<string>(8 - head.length - tail.length).fill("0");
  return [...head, ...zeros, ...tail].map((group) => Number.parseInt(group, 16));
}
