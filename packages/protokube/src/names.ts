import { isIPv6, SocketAddress } from "node:net";

export type RecordType = "A" | "AAAA";

/** Lower case, without the final dot. */
export function canonicalName(name: string): string {
  return name.trim().toLowerCase().replace(/\.$/, "");
}

/** Takes a canonical name. Route53 returns any other character as an escape, so no other is accepted. */
export function isDnsName(name: string): boolean {
  return name.length <= 253 && name.split(".").every((label) => /^[a-z0-9_-]{1,63}$/.test(label));
}

export function isWithin(name: string, domain: string): boolean {
  return name === domain || name.endsWith(`.${domain}`);
}

/** An IPv6 address has many spellings, and Route53 keeps the one that it was given. */
export function canonicalAddress(address: string): string {
  return isIPv6(address) ? new SocketAddress({ address, family: "ipv6" }).address : address;
}

export function bareZoneId(id: string): string {
  return id.replace(/^\/?hostedzone\//, "");
}
