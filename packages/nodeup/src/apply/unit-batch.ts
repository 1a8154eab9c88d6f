import type { Clock } from "@nodeboot/daemon";
import { type Systemd, UNIT_PROPERTIES, type UnitState } from "../system/systemd.ts";

/** A loaded unit may change by itself, so its state is believed for no longer than this. */
const FRESH_MS = 1000;

/** Lets the units of one run share their calls to systemd: to read their states, to reload, and to enable them. */
export class UnitBatch {
  readonly #systemd: Systemd;
  readonly #clock: Clock;
  /** The units whose tasks have not run yet. */
  readonly #waiting: Set<string>;
  readonly #toEnable = new Set<string>();
  readonly #changedFiles: string[] = [];
  /** How many of those had changed when the last reload was asked for. */
  #changesReloaded: number | undefined;
  #read: { at: number; states: Promise<Map<string, UnitState>> } | undefined;

  constructor(systemd: Systemd, clock: Clock, units: readonly string[]) {
    this.#systemd = systemd;
    this.#clock = clock;
    this.#waiting = new Set(units.filter((name) => !name.includes("*")));
  }

  /** Await it before a unit's file is written. A unit that systemd did not know by then needs no reload. */
  states(signal: AbortSignal): Promise<Map<string, UnitState>> {
    const show = async (names: string[]): Promise<Map<string, UnitState>> => {
      const states = names.length > 0 ? await this.#systemd.showAll(names, UNIT_PROPERTIES, signal) : [];
      // If systemd has skipped a name, the states cannot be matched to their units.
      if (!states.every(({ LoadState }) => LoadState)) return new Map();
      return new Map(names.map((name, index) => [name, states[index] as UnitState]));
    };
    this.#read ??= { at: this.#clock.monotonic(), states: show([...this.#waiting]).catch(() => new Map()) };
    return this.#read.states;
  }

  /** The state of a unit whose turn has come. After a failure it is read by itself. */
  async take(name: string, signal: AbortSignal): Promise<UnitState> {
    if (!this.#waiting.has(name)) return this.#systemd.show(name, signal);
    const isOld = this.#clock.monotonic() - (this.#read?.at ?? Infinity) > FRESH_MS;
    if (isOld && (await this.states(signal)).get(name)?.LoadState !== "not-found") this.forget();
    const states = this.states(signal);
    this.#waiting.delete(name);
    return (await states).get(name) ?? this.#systemd.show(name, signal);
  }

  /** A file that changes only in form restarts nothing, but systemd must still be told to read it again. */
  noteFileChanged(id: string): void {
    this.#changedFiles.push(id);
  }

  hasFileChanged(name: string): boolean {
    return this.#changedFiles.some((id) => id.endsWith(`/${name}`) || id.includes(`/${name}.d/`));
  }

  async reload(signal: AbortSignal): Promise<void> {
    const changes = this.#changedFiles.length;
    await this.#systemd.reload(signal);
    this.#changesReloaded = changes;
  }

  /** Whether systemd has been reloaded since this run, or any before it, last changed a unit's file. */
  get isReloaded(): boolean {
    return this.#changesReloaded === this.#changedFiles.length;
  }

  /** For when something may have added, started or stopped units. */
  forget(): void {
    this.#read = undefined;
  }

  /** Enabling matters only at the next boot, and costs a reload that would hold up every start. */
  enableLater(name: string): void {
    this.#toEnable.add(name);
  }

  /** Returns their names. */
  async enableAll(signal: AbortSignal): Promise<string[]> {
    const names = [...this.#toEnable];
    if (names.length > 0) await this.#systemd.run(["enable", "--", ...names], signal);
    for (const name of names) this.#toEnable.delete(name);
    return names;
  }
}
