import { setImmediate as settle } from "node:timers/promises";
import type { Clock } from "@nodeboot/daemon";

interface Timer {
  readonly due: number;
  readonly order: number;
  callback: (() => void) | undefined;
}

const earlier = (a: Timer, b: Timer): boolean => a.due < b.due || (a.due === b.due && a.order < b.order);

/** Time that passes only in `advance`. */
export class FakeClock implements Clock {
  readonly #heap: Timer[] = [];
  #wallAtZero: number;
  #elapsed = 0;
  #made = 0;

  constructor(now: number = Date.UTC(2026, 0, 1)) {
    this.#wallAtZero = now;
  }

  now(): number {
    return this.#wallAtZero + this.#elapsed;
  }

  monotonic(): number {
    return this.#elapsed;
  }

  uptime(): number {
    return this.#elapsed;
  }

  after(ms: number, callback: () => void): () => void {
    const timer: Timer = { due: this.#elapsed + Math.max(0, ms), order: this.#made++, callback };
    this.#push(timer);
    return () => (timer.callback = undefined);
  }

  /** Timers that have neither fired nor been cancelled. */
  get pending(): number {
    return this.#heap.filter((timer) => timer.callback).length;
  }

  /** Moves wall time alone, as a time daemon does. */
  jump(ms: number): void {
    this.#wallAtZero += ms;
  }

  /** Fires each timer that falls due, in order, and lets promises settle after each. It does not wait for I/O. */
  async advance(ms: number): Promise<void> {
    const end = this.#elapsed + ms;
    await settle();
    for (let timer = this.#heap[0]; timer && timer.due <= end; timer = this.#heap[0]) {
      this.#removeFirst();
      if (!timer.callback) continue;
      this.#elapsed = timer.due;
      timer.callback();
      await settle();
    }
    this.#elapsed = Math.max(this.#elapsed, end);
  }

  #push(timer: Timer): void {
    let at = this.#heap.length;
    for (let parent; (parent = this.#heap[(at - 1) >> 1]) && earlier(timer, parent); at = (at - 1) >> 1) {
      this.#heap[at] = parent;
    }
    this.#heap[at] = timer;
  }

  #removeFirst(): void {
    const last = this.#heap.pop();
    if (!last || this.#heap.length === 0) return;
    let at = 0;
    for (;;) {
      const [left, right] = [this.#heap[2 * at + 1], this.#heap[2 * at + 2]];
      const child = left && right && earlier(right, left) ? right : left;
      if (!child || !earlier(child, last)) break;
      this.#heap[at] = child;
      at = 2 * at + (child === left ? 1 : 2);
    }
    this.#heap[at] = last;
  }
}
