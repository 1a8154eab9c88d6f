import { isIP, SocketAddress } from "node:net";

export const RECORD_TYPES = ["A", "AAAA"] as const;
export type RecordType = (typeof RECORD_TYPES)[number];

/** Lower case, without the final dot. */
export function canonicalName(name: string): string {
  return name.trim().toLowerCase().replace(/\.$/, "");
}

export function isWithin(name: string, domain: string): boolean {
  return name === domain || name.endsWith(`.${domain}`);
}

/** An IPv6 address has many spellings, and Route53 keeps the one that it was given. */
export function canonicalAddress(address: string): string {
  return isIP(address) === 6 ? new SocketAddress({ address, family: "ipv6" }).address : address;
}

export function bareZoneId(id: string): string {
  return id.replace(/^\/?hostedzone\//, "");
}
