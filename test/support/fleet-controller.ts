import type { Clock } from "@nodeboot/daemon";

/**
 * What a controller does with more requests than it can serve:
 * - `queue`: keeps them all, and spends its time on those whose client has given up too, as kops-controller does at
 *   its own limit towards the API server;
 * - `429`: keeps a second's worth and refuses the rest, with Retry-After;
 * - `403`: serves from a bucket of five seconds' worth, and refuses the rest with no hint of the reason, as
 *   kops-controller does when EC2 throttles it.
 */
export type Overload = "queue" | "429" | "403";

export const RETRY_AFTER_S = 5;
const REPLY_MS = 10;
const BACKLOG_MS = { queue: Infinity, 429: 1000, 403: 5000 };

/** A controller of fixed capacity, whose port is closed until `returnsAtMs`. */
export class FleetController {
  /** Requests that arrived in each second since it returned. */
  readonly perSecond: number[] = [];

  refused = 0;
  #busyUntil = 0;
  readonly #settings;

  constructor(settings: { clock: Clock; returnsAtMs: number; capacity: number; overload: Overload }) {
    this.#settings = settings;
  }

  get listening(): boolean {
    return this.#settings.clock.monotonic() >= this.#settings.returnsAtMs;
  }

  /** The reply, and how long it takes. */
  receive(): { afterMs: number; status: number; retryAfter?: string } {
    const { clock, returnsAtMs, capacity, overload } = this.#settings;
    const now = clock.monotonic();
    const second = Math.floor((now - returnsAtMs) / 1000);
    while (this.perSecond.length <= second) this.perSecond.push(0);
    this.perSecond[second]++;
    if (this.#busyUntil - now > BACKLOG_MS[overload]) {
      this.refused++;
      const retryAfter = overload === "429" ? String(RETRY_AFTER_S) : undefined;
      return { afterMs: REPLY_MS, status: Number(overload), retryAfter };
    }
    this.#busyUntil = Math.max(now, this.#busyUntil) + 1000 / capacity;
    return { afterMs: overload === "403" ? REPLY_MS : this.#busyUntil - now, status: 200 };
  }
}
