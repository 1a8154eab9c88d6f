import { backoff, type Random } from "@nodeboot/daemon";

const FIRST_WAIT_MS = 250;
// Workers are waiting, and most faults at boot pass within a minute. One that lasts must not use up the account's rate.
const EAGER_FOR_MS = 60_000;
const EAGER_CAP_MS = 2000;
const CAP_MS = 30_000;

/** Spaces out a run of failures. It never gives up. */
export class Retries {
  readonly #random: Random;
  #run: { since: number; failures: number } | undefined;

  constructor(random: Random) {
    this.#random = random;
  }

  /** Counts a failure at `now`. */
  nextAttemptAt(now: number): number {
    const { since, failures } = (this.#run = {
      since: this.#run?.since ?? now,
      failures: (this.#run?.failures ?? 0) + 1,
    });
    return now + backoff(failures, FIRST_WAIT_MS, now - since < EAGER_FOR_MS ? EAGER_CAP_MS : CAP_MS, this.#random);
  }

  reset(): void {
    this.#run = undefined;
  }
}
