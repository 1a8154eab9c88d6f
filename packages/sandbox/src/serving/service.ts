import type { Clock } from "@nodeboot/daemon";

export interface Call {
  /** Arrival, in wall-clock ms. */
  readonly at: number;
  readonly action: string;
  /** The id of the calling instance, where the service can tell. */
  readonly instance?: string | undefined;
  /** Absent until the call has been answered. */
  status?: number;
  code?: string | undefined;
  faulted?: boolean;
}

/** Which calls a fault strikes. Without any of these it strikes every call until it is cleared. */
export interface Selector<C> {
  readonly action?: string | RegExp;
  readonly instance?: string | { readonly id: string };
  readonly when?: (call: C) => boolean;
  readonly times?: number;
}

export interface Effect {
  /** Waits first, then goes on with the rest of the fault or with the normal answer. */
  readonly delayMs?: number;
  /** Either of `status` and `code` answers with an error in the service's own format. */
  readonly status?: number;
  readonly code?: string;
  readonly message?: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** Never answers. */
  readonly hang?: boolean;
  readonly reset?: boolean;
  /** Carries the call out first, and then resets the connection, or hangs if `hang` is set. */
  readonly dropReply?: boolean;
}

export type Fault<C = Call, E = Effect> = Selector<C> & E;

function selects<C extends Call>({ action, instance, when }: Selector<C>, call: C): boolean {
  if (typeof action === "string" ? action !== call.action : action && call.action.search(action) < 0) return false;
  if (instance && (typeof instance === "string" ? instance : instance.id) !== call.instance) return false;
  return when?.(call) ?? true;
}

/** What all servers share: a record of calls, and injected faults. */
export abstract class Service<C extends Call = Call, E extends Effect = Effect> {
  readonly calls: C[] = [];
  protected readonly clock: Clock;
  readonly #faults = new Set<{ readonly fault: Fault<C, E>; left: number }>();
  readonly #delays = new Set<() => void>();

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** The oldest fault that selects a call strikes it. Returns the function that clears this one. */
  inject(fault: Fault<C, E>): () => void {
    const entry = { fault, left: fault.times ?? Infinity };
    this.#faults.add(entry);
    return () => void this.#faults.delete(entry);
  }

  clearFaults(): void {
    this.#faults.clear();
  }

  callsTo(action: string | RegExp, instance?: Selector<C>["instance"]): C[] {
    return this.calls.filter((call) => selects({ action, instance }, call));
  }

  /** Records the call, waits out any delay, and returns what else is to go wrong. */
  protected async admit(call: C): Promise<E | undefined> {
    this.calls.push(call);
    const entry = [...this.#faults].find(({ fault, left }) => left > 0 && selects(fault, call));
    if (!entry) return undefined;
    entry.left--;
    call.faulted = true;
    const { delayMs } = entry.fault;
    if (delayMs) await new Promise<void>((resolve) => this.#delays.add(this.clock.after(delayMs, resolve)));
    return entry.fault;
  }

  protected abandonDelayedCalls(): void {
    for (const cancel of this.#delays) cancel();
    this.#delays.clear();
  }
}
