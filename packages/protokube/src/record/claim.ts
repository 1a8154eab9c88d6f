import { DaemonError } from "@nodeboot/daemon";
import { PLACEHOLDER_ADDRESSES } from "@nodeboot/kops";
import type { Holdings, OwnAddress } from "../effects.ts";
import { canonicalAddress, isPrivateAddress, RECORD_TYPES, type RecordType } from "../names.ts";
import type { Target } from "../settings.ts";

/** What is ours to do at a name, given what it holds. */
export type Claim =
  /** Keep the sets of these addresses' families, which exist. */
  | { readonly kind: "keep"; readonly addresses: readonly OwnAddress[] }
  | { readonly kind: "create" }
  /** Someone else's, and rightly so. */
  | { readonly kind: "leave"; readonly why: string }
  | { readonly kind: "conflict"; readonly problem: DaemonError };

export function claimOf({ name, kind, external }: Target, holdings: Holdings, own: readonly OwnAddress[]): Claim {
  const leave = (what: string): Claim => ({ kind: "leave", why: `${name} holds ${what}, so it is left alone` });
  const notOurs = (what: string, hint: string): Claim => {
    if (kind === "kops") return leave(what);
    const message = `${name} holds ${what}, so it is left alone`;
    return { kind: "conflict", problem: new DaemonError("RECORD_CONFLICT", message, { hint }) };
  };
  const foreign = RECORD_TYPES.map((type) => holdings[type]).find((holding) => holding.kind === "foreign");
  if (foreign) return notOurs(foreign.what, "find out whose it is; protokube keeps a name only as a plain set");

  const families = familiesIn(holdings);
  if (families.length === 0) return kind === "kops" ? leave("nothing, and is kOps's to create") : { kind: "create" };
  const usable = own.filter(({ type }) => families.includes(type));
  if (usable.length === 0) {
    return notOurs(`only an ${families.join()} set`, "give this instance an address of that family, and restart");
  }
  const takesPrivate = (type: RecordType): boolean => {
    const listed = addressesIn(holdings, type);
    return kind === "controller" || (listed.length > 0 ? listed.every(isPrivateAddress) : !external);
  };
  const addresses = usable.filter(({ type, address }) => !isPrivateAddress(address) || takesPrivate(type));
  if (addresses.length > 0) return { kind: "keep", addresses };
  const filled = usable.some(({ type }) => addressesIn(holdings, type).length > 0);
  return leave(filled ? "public addresses" : "kOps's placeholder for public addresses");
}

export function familiesIn(holdings: Holdings): RecordType[] {
  return RECORD_TYPES.filter((type) => holdings[type].kind === "plain");
}

/** Without kOps's placeholders. */
export function addressesIn(holdings: Holdings, type: RecordType): string[] {
  const holding = holdings[type];
  const values = holding.kind === "plain" ? holding.set.values.map(canonicalAddress) : [];
  return values.filter((address) => !PLACEHOLDER_ADDRESSES.includes(address));
}
