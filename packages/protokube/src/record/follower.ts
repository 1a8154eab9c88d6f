import { backoff, classify, formatDuration, type Runtime, sleep } from "@nodeboot/daemon";
import type { Records } from "../effects.ts";

// Route53 usually takes under a minute, and each question spends the whole account's request rate.
const FIRST_POLL_MS = 4000;
const LONGEST_POLL_MS = 30_000;
const GIVE_UP_MS = 5 * 60_000;

/** Follows each set's latest change until Route53 has it everywhere. It only informs: nothing waits for it. */
export class ChangeFollower {
  readonly #records: Pick<Records, "isInSync">;
  readonly #runtime: Runtime;
  readonly #latest = new Map<string, string>();

  constructor(records: Pick<Records, "isInSync">, runtime: Runtime) {
    this.#records = records;
    this.#runtime = runtime;
  }

  follow(set: string, changeId: string): void {
    this.#latest.set(set, changeId);
    // It rejects only when the daemon stops.
    this.#poll(set, changeId).catch(() => {});
  }

  async #poll(set: string, changeId: string): Promise<void> {
    const { clock, random, log, signal } = this.#runtime;
    const startedAt = clock.monotonic();
    const elapsed = (): number => clock.monotonic() - startedAt;
    for (let polls = 1; elapsed() < GIVE_UP_MS; polls++) {
      await sleep(clock, backoff(polls, FIRST_POLL_MS, LONGEST_POLL_MS, random), signal);
      if (this.#latest.get(set) !== changeId) return;
      try {
        if (await this.#records.isInSync(changeId, signal)) {
          return log.info(`${set} is INSYNC on all of Route53's servers, within ${formatDuration(elapsed())}`);
        }
      } catch (error) {
        signal.throwIfAborted();
        const failure = classify(error).within(`cannot follow the change to ${set}`);
        if (failure.code === "AWS_DENIED") return log.warn(failure);
        log.debug(failure.message);
      }
    }
    const message = `change ${changeId} to ${set} is not known to be INSYNC after ${formatDuration(GIVE_UP_MS)}`;
    log.warn({ code: "CHANGE_PENDING", message, hint: "look for a Route53 incident in the AWS Health Dashboard" });
  }
}
