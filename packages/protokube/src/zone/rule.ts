import { bareZoneId, canonicalName, isDnsName } from "../names.ts";

/** With neither field, any zone may be chosen. */
export interface ZoneRule {
  readonly name?: string | undefined;
  readonly id?: string | undefined;
}

/** kOps follows a rule with a second, wildcard `--zone`, so repeats add to the rule and cannot undo it. */
export function parseZoneRule(text: string, previous: ZoneRule): ZoneRule {
  const [, namePart = "", idPart = "*"] = /^([^/]*)(?:\/(.*))?$/.exec(text.trim()) ?? [];
  const name = namePart === "*" ? previous.name : canonicalName(namePart);
  const id = idPart === "*" ? previous.id : bareZoneId(idPart).toUpperCase();
  if ((name !== undefined && !isDnsName(name)) || (id !== undefined && !/^[A-Z0-9]{1,32}$/.test(id))) {
    throw new Error("expected example.com, */ZONEID or example.com/ZONEID");
  }
  if (idPart === "*" && /^Z[A-Z0-9]{7,}$/.test(namePart)) throw new Error(`write a zone id as */${namePart}`);
  if ((previous.name ?? name) !== name || (previous.id ?? id) !== id) throw new Error("expected only one zone");
  return { name, id };
}
