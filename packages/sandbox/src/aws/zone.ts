import { randomBytes } from "node:crypto";
import type { Clock } from "@nodeboot/daemon";
import { conflict, contentProblem, keyOf, type RecordSet, sameContent, storedName } from "./record-set.ts";

export interface ZoneOptions {
  readonly name: string;
  readonly id?: string;
  readonly private?: boolean;
  /** For a private zone. Default: the sandbox's VPC. */
  readonly vpcIds?: readonly string[];
}

export interface Change {
  readonly action: "CREATE" | "DELETE" | "UPSERT";
  readonly set: RecordSet;
}

/** A set after a write. A deleted one has no values. */
export interface SetState extends RecordSet {
  readonly at: number;
  /** The instance that wrote it, or undefined for an edit from outside. */
  readonly by: string | undefined;
}

export type SetInput = Pick<RecordSet, "name"> & Partial<RecordSet>;

export function route53Id(prefix: string): string {
  return prefix + randomBytes(10).toString("hex").toUpperCase();
}

export class Zone {
  readonly id: string;
  /** With the final dot. */
  readonly name: string;
  readonly private: boolean;
  vpcIds: readonly string[];
  readonly #clock: Clock;
  readonly #byName = new Map<string, readonly RecordSet[]>();
  readonly #states: SetState[] = [];

  constructor(clock: Clock, options: ZoneOptions) {
    this.#clock = clock;
    this.id = options.id ?? route53Id("Z");
    this.name = storedName(options.name);
    this.private = options.private ?? false;
    this.vpcIds = this.private ? (options.vpcIds ?? []) : [];
    const soa = "ns-1.sandbox.invalid. hostmaster.sandbox.invalid. 1 7200 900 1209600 86400";
    this.put({ name: this.name, type: "NS", ttl: 172_800, values: ["ns-1.sandbox.invalid."] });
    this.put({ name: this.name, type: "SOA", ttl: 900, values: [soa] });
  }

  /** In listing order. */
  get sets(): RecordSet[] {
    const keyed = [...this.#byName.values()].flat().map((set) => ({ key: keyOf(set), set }));
    return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ set }) => set);
  }

  setsAt(name: string): readonly RecordSet[] {
    return this.#byName.get(storedName(name)) ?? [];
  }

  /** Sorted, and empty when there is no such set. */
  values(name: string, type = "A"): string[] {
    return this.setsAt(name)
      .flatMap((set) => (set.type === type ? set.values : []))
      .sort();
  }

  /** Every state that a set has had, oldest first, each with its values sorted. */
  history(name: string, type = "A"): SetState[] {
    return this.#states.filter((state) => state.name === storedName(name) && state.type === type);
  }

  /** An UPSERT from outside. The type defaults to A and the TTL to 60. */
  put(input: SetInput): void {
    const set = { type: "A", values: [], ...(input.alias ? {} : { ttl: 60 }), ...input, name: storedName(input.name) };
    const problems = this.apply([{ action: "UPSERT", set }], undefined);
    if (problems.length > 0) throw new Error(problems.join("; "));
  }

  /** A DELETE from outside. */
  remove(name: string, type = "A"): void {
    const doomed = this.setsAt(name).filter((set) => set.type === type);
    this.apply(
      doomed.map((set) => ({ action: "DELETE", set })),
      undefined,
    );
  }

  /** Applies all changes and returns nothing, or applies none and returns the problems. */
  apply(changes: readonly Change[], by: string | undefined): string[] {
    const draft = new Map<string, readonly RecordSet[]>();
    const touched = new Map<string, RecordSet>();
    const problems: string[] = [];
    for (const { action, set } of changes) {
      const here = draft.get(set.name) ?? this.setsAt(set.name);
      const existing = here.find((other) => keyOf(other) === keyOf(set));
      const others = here.filter((other) => other !== existing);
      const problem = contentProblem(set, this.name) ?? this.#changeProblem({ action, set }, existing, others);
      if (problem) {
        problems.push(problem);
        continue;
      }
      draft.set(set.name, action === "DELETE" ? others : [...others, set]);
      touched.set(keyOf(set), action === "DELETE" ? { name: set.name, type: set.type, values: [] } : set);
    }
    if (problems.length > 0) return problems;
    for (const [name, sets] of draft) this.#byName.set(name, sets);
    const at = this.#clock.now();
    for (const set of touched.values()) this.#states.push({ ...set, values: set.values.toSorted(), at, by });
    return [];
  }

  #changeProblem({ action, set }: Change, existing: RecordSet | undefined, others: RecordSet[]): string | undefined {
    const identifier = set.setIdentifier === undefined ? "" : `, set-identifier='${set.setIdentifier}'`;
    const tried = `Tried to ${action.toLowerCase()} resource record set [name='${set.name}', type='${set.type}'${identifier}]`;
    if (action === "DELETE") {
      if (!existing) return `${tried} but it was not found`;
      return sameContent(existing, set)
        ? undefined
        : `${tried} but the values provided do not match the current values`;
    }
    if (action === "CREATE" && existing) return `${tried} but it already exists`;
    return others.map((other) => conflict(set, other, this.name)).find(Boolean);
  }
}
