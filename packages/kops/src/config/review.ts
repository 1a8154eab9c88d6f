import { parseDuration } from "@nodeboot/daemon";
import { gateFault } from "./feature-gates.ts";
import { type ConfigProblem, formatPath } from "./problem.ts";
import { isOn, isSet, type Setting, type Settings, type SettingTable } from "./settings.ts";

/** What a program can be given, and a warning for each setting that was mended or left out on the way. */
export interface Reviewed<T> {
  readonly value: T;
  readonly warnings: readonly ConfigProblem[];
}

const INT32 = [-(2 ** 31), 2 ** 31 - 1] as const;

/** 34 for `1.34.2`, or for a build's URL that ends in it. A build that names no version counts as the newest. */
export function kubernetesMinor(version: string): number {
  return Number([...version.matchAll(/(?:^|\/)v?1\.(\d+)(?=\.\d+(?![.\d])|$)/g)].at(-1)?.[1] ?? Infinity);
}

/** One component's settings on their way through its rules. */
export class Review<Table extends SettingTable> implements Reviewed<Settings<Table>> {
  readonly warnings: ConfigProblem[] = [];
  /** Flags for what the operator left unsaid, and without which a setting of theirs is refused. */
  readonly neededFlags: string[] = [];
  readonly minor: number;
  readonly #section: string;
  readonly #table: Table;
  readonly #values: Record<string, unknown>;

  constructor(section: string, table: Table, given: Settings<Table>, minor: number) {
    this.minor = minor;
    this.#section = section;
    this.#table = table;
    this.#values = { ...given };
  }

  get value(): Settings<Table> {
    return this.#values as Settings<Table>;
  }

  /** `what` completes "is". */
  mend<Field extends keyof Table & string>(field: Field, value: Settings<Table>[Field], what: string): void {
    this.#values[field] = value;
    this.warn([field], what);
  }

  leaveOut(field: keyof Table & string, why: string): void {
    if (Reflect.has(this.#values, field)) this.warn([field], `left out: ${why}`);
    Reflect.deleteProperty(this.#values, field);
  }

  /** Leaves out each entry of a list or map for which `fault` gives a reason. A list's entry is its own name. */
  sift(field: keyof Table & string, fault: (name: string, value: string) => string | false | undefined): void {
    const given = this.#values[field] as string | string[] | Record<string, string> | undefined;
    if (!given) return;
    const sound = (name: string, value = ""): boolean => {
      const why = fault(name, value);
      if (why) this.warn([field, name], `left out: ${why}`);
      return !why;
    };
    if (Array.isArray(given)) this.#values[field] = given.filter((name) => sound(name));
    else if (typeof given === "object") {
      this.#values[field] = Object.fromEntries(Object.entries(given).filter((entry) => sound(...entry)));
    } else {
      const entries = given.split(",").map((entry) => entry.trim());
      this.#values[field] = entries.filter((entry) => sound(...splitEntry(entry))).join(",");
    }
  }

  warn(path: readonly string[], what: string): void {
    this.warnings.push({ path: formatPath([this.#section, ...path]), severity: "warning", message: `is ${what}` });
  }

  /** Applies what the table says of each setting by itself. */
  applyTable(): void {
    this.sift("featureGates", (name, value) => gateFault(name, isOn(value), this.minor));
    this.#spellGates();
    for (const [field, setting] of Object.entries(this.#table)) {
      const value = this.#values[field];
      if (!isSet(setting, value)) continue;
      const spelling = setting.oneOf?.find((word) => word.toLowerCase() === (value as string).toLowerCase());
      const why = this.#fault(field, setting, spelling ?? value);
      if (why) this.leaveOut(field, why);
      else if (spelling && spelling !== value) this.mend(field, spelling as never, `spelled ${spelling}`);
    }
  }

  isGateOn(name: string, onFrom: number): boolean {
    const given = (this.#values.featureGates as Record<string, string> | undefined)?.[name];
    return given === undefined ? this.minor >= onFrom : isOn(given);
  }

  /** In a flag, Go reads `true`, `True` and `TRUE`, and exits at any other mix of cases. */
  #spellGates(): void {
    const gates = Object.entries((this.#values.featureGates ?? {}) as Record<string, string>);
    const spell = (value: string): string => (/^.[a-z]*$|^[A-Z]+$/.test(value) ? value : value.toLowerCase());
    if (gates.length > 0) this.#values.featureGates = Object.fromEntries(gates.map(([name, on]) => [name, spell(on)]));
  }

  #fault(
    field: string,
    { type, since = 0, removedIn, oneOf, range, gate }: Setting,
    value: unknown,
  ): string | undefined {
    if (removedIn === 0) return "no supported version of Kubernetes has its flag";
    if (removedIn && this.minor >= removedIn) return `Kubernetes 1.${removedIn} removed its flag`;
    if (this.minor < since) return `it needs Kubernetes 1.${since}`;
    if (oneOf && !oneOf.includes(value as string)) return `it must be one of ${oneOf.join(", ")}`;
    const amount = type === "duration" ? milliseconds(value as string) : value;
    if (typeof amount === "number") {
      const [least, most] = range ?? (type === "integer" ? INT32 : [-Infinity, Infinity]);
      const unit = type === "duration" ? "ms" : "";
      if (amount < least) return `it must be at least ${least}${unit}`;
      if (amount > most) return `it must be at most ${most}${unit}`;
    }
    const needsGate = gate && amount !== gate.except && !this.isGateOn(gate.name, gate.onFrom);
    if (!needsGate) return undefined;
    if (!gate.onlyUnlocks || !this.isGateOn(gate.name, 0) || gateFault(gate.name, true, this.minor)) {
      return `it needs the feature gate ${gate.name}`;
    }
    this.neededFlags.push(`--feature-gates=${gate.name}=true`);
    this.warn([field], `given the feature gate ${gate.name}, without which it is refused`);
    return undefined;
  }
}

export function milliseconds(duration: string | undefined): number {
  return parseDuration(duration ?? "0") ?? 0;
}

/** `a<1` or `a=1` as its name and its value. */
export function splitEntry(entry: string): [string, string] {
  const [name = "", ...value] = entry.split(/[<=]/);
  return [name.trim(), value.join("=").trim()];
}
