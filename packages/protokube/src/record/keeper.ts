import { classify, type Clock, DaemonError, type Random } from "@nodeboot/daemon";
import type { Holdings, OwnAddress, Probe, Records, RecordSet, Swap } from "../effects.ts";
import { canonicalAddress, type RecordType } from "../names.ts";
import { Retries } from "../retries.ts";
import type { Target } from "../settings.ts";
import type { ZoneFinder } from "../zone/finder.ts";
import { addressesToProbe, type Census, decide, type Memory, needsCensus, type Observations } from "./decide.ts";

// As short as the placeholder's, so that a withdrawal soon reaches resolvers.
const TTL_S = 10;

export interface KeeperContext {
  readonly addresses: readonly OwnAddress[];
  readonly zones: Pick<ZoneFinder, "find" | "reconsider">;
  readonly read: Records["read"];
  readonly write: (zoneId: string, swap: Swap, reasons: readonly string[], signal: AbortSignal) => Promise<void>;
  readonly runningAddresses: (signal: AbortSignal) => Promise<ReadonlySet<string>>;
  readonly probe: Probe;
  readonly clock: Clock;
  readonly random: Random;
  readonly probeIntervalMs: number;
  readonly resyncIntervalMs: number;
}

export interface AddressHealth {
  readonly address: string;
  readonly self: boolean;
  readonly listed: boolean;
  readonly answering: boolean;
  /** EC2's last listing showed no running control-plane instance with it. */
  readonly unknownToEc2: boolean;
}

export interface PassResult {
  readonly zoneId: string;
  /** When Route53 was last read, on the monotonic clock. */
  readonly readAt: number;
  readonly health: readonly AddressHealth[];
  /** The sets of this instance's families, as they stand after the pass. */
  readonly sets: readonly { readonly type: RecordType; readonly values: readonly string[] }[];
  /** Sets that are someone else's, and were left alone. */
  readonly conflicts: readonly DaemonError[];
  /** EC2 was needed and did not answer in full, so no other address was removed. */
  readonly censusFailure: DaemonError | undefined;
}

interface Sighting {
  readonly type: RecordType;
  readonly set: RecordSet | undefined;
  readonly seen: Observations;
}

/** Keeps one name. It carries observations to `decide` and its decision to Route53, and holds no rule itself. */
export class RecordKeeper {
  readonly target: Target;
  readonly #context: KeeperContext;
  readonly #memory: Record<RecordType, Memory> = { A: new Map(), AAAA: new Map() };
  readonly #censusRetries: Retries;
  #censusNotBefore = -Infinity;
  #lastRead: { zoneId: string; at: number; holdings: Holdings } | undefined;

  constructor(target: Target, context: KeeperContext) {
    this.target = target;
    this.#context = context;
    this.#censusRetries = new Retries(context.random);
  }

  /** Read, decide, write. Passes must not overlap. */
  async pass(now: number, signal: AbortSignal): Promise<PassResult> {
    const { zones } = this.#context;
    const zoneId = await zones.find(this.target.name, signal);
    try {
      return await this.#reconcile(zoneId, now, signal);
    } catch (error) {
      // A write that failed may still have landed.
      this.#lastRead = undefined;
      await zones.reconsider(this.target.name, classify(error));
      throw error;
    }
  }

  async #reconcile(zoneId: string, now: number, signal: AbortSignal): Promise<PassResult> {
    const { addresses, read, write, resyncIntervalMs } = this.#context;
    const { name } = this.target;
    // Between reads the set is taken from memory. That is safe, since a swap from a stale set is refused.
    if (this.#lastRead?.zoneId !== zoneId || now - this.#lastRead.at >= resyncIntervalMs) {
      this.#lastRead = { zoneId, at: now, holdings: await read(zoneId, name, signal) };
    }
    const lastRead = this.#lastRead;

    const conflicts: DaemonError[] = [];
    const pending: Promise<Sighting>[] = [];
    for (const own of addresses) {
      const holding = lastRead.holdings[own.type];
      if (holding.kind === "foreign") conflicts.push(conflict(name, own.type, holding.what));
      else pending.push(this.#sight(own, holding.kind === "plain" ? holding.set : undefined, signal));
    }
    const sightings = await Promise.all(pending);
    const wanted = sightings.some(({ type, seen }) => needsCensus(this.#memory[type], seen, now));
    const { census, censusFailure } = wanted ? await this.#takeCensus(signal) : {};

    const sets = [];
    const health: AddressHealth[] = [];
    for (const { type, set, seen } of sightings) {
      const { memory, change } = decide(this.#memory[type], { ...seen, census }, now);
      this.#memory[type] = memory;
      if (change) {
        const to = { ttl: TTL_S, values: change.addresses };
        await write(zoneId, { name, type, from: set, to }, change.reasons, signal);
        lastRead.holdings = { ...lastRead.holdings, [type]: { kind: "plain", set: to } };
      }
      const values = change?.addresses ?? seen.listed;
      sets.push({ type, values });
      for (const address of addressesToProbe(seen.self, values)) {
        const [self, answering] = [address === seen.self, seen.answering.has(address)];
        const unknownToEc2 = !self && memory.get(address)?.absentSince !== undefined;
        health.push({ address, self, listed: values.includes(address), answering, unknownToEc2 });
      }
    }
    return { zoneId, readAt: lastRead.at, health, sets, conflicts, censusFailure };
  }

  async #sight(
    { type, address: self }: OwnAddress,
    set: RecordSet | undefined,
    signal: AbortSignal,
  ): Promise<Sighting> {
    const { probe, probeIntervalMs } = this.#context;
    const listed = set?.values.map(canonicalAddress) ?? [];
    const probed = addressesToProbe(self, listed);
    const answers = await Promise.all(probed.map((address) => probe(address, this.target.port, signal)));
    const answering = new Set(probed.filter((_, index) => answers[index]));
    return { type, set, seen: { self, listed, answering, probeIntervalMs } };
  }

  /** EC2 has a backoff of its own: its failure must not stop this instance from adding or withdrawing itself. */
  async #takeCensus(signal: AbortSignal): Promise<{ census?: Census; censusFailure?: DaemonError }> {
    const { clock, runningAddresses } = this.#context;
    const at = clock.monotonic();
    if (at < this.#censusNotBefore) return {};
    try {
      const running = await runningAddresses(signal);
      this.#censusRetries.reset();
      return { census: { at, running } };
    } catch (error) {
      signal.throwIfAborted();
      this.#censusNotBefore = this.#censusRetries.nextAttemptAt(clock.monotonic());
      return { censusFailure: classify(error).within(`no other address can be removed from ${this.target.name}`) };
    }
  }
}

export function conflict(name: string, type: RecordType, what: string): DaemonError {
  return new DaemonError("RECORD_CONFLICT", `${name} holds ${what}, so its ${type} record is left alone`, {
    retryable: true,
    hint: "delete that record set if protokube should keep this name",
  });
}
