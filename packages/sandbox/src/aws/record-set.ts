import { isIPv4, isIPv6, SocketAddress } from "node:net";

export interface RecordSet {
  readonly name: string;
  readonly type: string;
  readonly ttl?: number | undefined;
  readonly values: readonly string[];
  /** The DNS name that an alias points to. An alias has no TTL and no values. */
  readonly alias?: string | undefined;
  readonly setIdentifier?: string | undefined;
  readonly weight?: number | undefined;
}

const MOST_VALUES = 400;

/** As Route53 stores a name: lower case, with a final dot and octal escapes. */
export function storedName(name: string): string {
  const escape = (mark: string): string => `\\${mark.charCodeAt(0).toString(8).padStart(3, "0")}`;
  return name
    .toLowerCase()
    .replace(/\\\d{3}|[^a-z0-9_.-]/g, (found) => (found.length > 1 ? found : escape(found)))
    .replace(/\.?$/, ".");
}

export function isWithin(name: string, zoneName: string): boolean {
  return name === zoneName || name.endsWith(`.${zoneName}`);
}

/** Identifies a set, and sorts as Route53 lists: by reversed labels, then type, then identifier. */
export function keyOf({ name, type, setIdentifier }: Pick<RecordSet, "name" | "type" | "setIdentifier">): string {
  return `${name.slice(0, -1).split(".").reverse().join(".")}.\0${type}\0${setIdentifier ?? ""}`;
}

function canonicalValues({ type, values }: RecordSet): string[] {
  const canonical = (address: string): string =>
    type === "AAAA" && isIPv6(address) ? new SocketAddress({ address, family: "ipv6" }).address : address;
  return values.map(canonical).sort();
}

export function sameContent(a: RecordSet, b: RecordSet): boolean {
  const content = (set: RecordSet): string => JSON.stringify([set.ttl, set.alias, set.weight, canonicalValues(set)]);
  return content(a) === content(b);
}

/** What is wrong with a set in itself, in Route53's words. */
export function contentProblem(set: RecordSet, zoneName: string): string | undefined {
  const { name, type, values } = set;
  const invalid = (problem: string, value: string): string =>
    `Invalid Resource Record: 'FATAL problem: ${problem} encountered with '${value}''`;
  if (!isWithin(name, zoneName)) return `RRSet with DNS name ${name} is not permitted in zone ${zoneName}`;
  const labels = name
    .slice(0, -1)
    .replace(/\\\d{3}/g, "x")
    .split(".");
  if (labels.includes("")) return `FATAL problem: DomainLabelEmpty (Domain label is empty) encountered with '${name}'`;
  if (labels.some((label) => label.length > 63)) {
    return `FATAL problem: DomainLabelTooLong (Domain label is too long) encountered with '${name}'`;
  }
  if (labels.join(".").length > 253) {
    return `FATAL problem: DomainNameTooLong (Domain name is too long) encountered with '${name}'`;
  }
  if (type === "CNAME" && name === zoneName) {
    return `RRSet of type CNAME with DNS name ${name} is not permitted at apex in zone ${zoneName}`;
  }
  if (type === "CNAME" && values.length > 1) {
    return `RRSet of type CNAME with DNS name ${name} does not contain exactly one resource record`;
  }
  if (values.length > MOST_VALUES) return `Number of records limit of ${MOST_VALUES} exceeded.`;
  for (const value of values) {
    if (type === "A" && !isIPv4(value)) {
      return invalid("ARRDATAIllegalIPv4Address (Value is not a valid IPv4 address)", value);
    }
    if (type === "AAAA" && !isIPv6(value)) {
      return invalid("AAAARRDATAIllegalIPv6Address (Value is not a valid IPv6 address)", value);
    }
    if (type === "TXT" && !/^".*"$/.test(value)) {
      return invalid("InvalidCharacterString (Value should be enclosed in quotation marks)", value);
    }
  }
  const repeated = canonicalValues(set).find((value, index, all) => value === all[index + 1]);
  return repeated === undefined ? undefined : `Duplicate Resource Record: '${repeated}'`;
}

/** Why a set cannot stand beside another one of the same name. */
export function conflict(set: RecordSet, other: RecordSet, zoneName: string): string | undefined {
  const { name, type } = set;
  if (other.type !== type && type === "CNAME") {
    return `RRSet of type CNAME with DNS name ${name} is not permitted as it conflicts with other records with the same DNS name in zone ${zoneName}`;
  }
  if (other.type !== type && other.type === "CNAME") {
    return `RRSet of type ${type} with DNS name ${name} is not permitted because a conflicting RRSet of type CNAME with the same DNS name already exists in zone ${zoneName}`;
  }
  if (other.type === type && (other.setIdentifier === undefined) !== (set.setIdentifier === undefined)) {
    return `RRSet with DNS name ${name}, type ${type} cannot be created as other RRSets exist with the same name and type.`;
  }
  return undefined;
}
