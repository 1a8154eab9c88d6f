import { setMaxListeners } from "node:events";
import { formatDuration } from "./duration.ts";

export interface Clock {
  /** Wall time in ms. It may be wrong, and may jump. */
  now(): number;
  /** Ms that only move forward, for deadlines and intervals. */
  monotonic(): number;
  /** As `monotonic`, but from the boot, so that processes agree on it with each other and with systemd. */
  uptime(): number;
  /** Calls back once after `ms`, unless the returned function is called first. */
  after(ms: number, callback: () => void): () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  uptime: () => Number(process.hrtime.bigint() / 1_000_000n),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export async function sleep(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
  let cancel = (): void => {};
  try {
    await untilAborted(new Promise<void>((resolve) => (cancel = clock.after(ms, resolve))), signal);
  } finally {
    cancel();
  }
}

/**
 * Runs `work` with a signal that aborts with `parent`, on demand, and when the work ends.
 * AbortSignal.any would keep every child alive for as long as a daemon's own signal lives.
 */
export async function withScope<T>(
  parent: AbortSignal,
  work: (signal: AbortSignal, abort: (reason: unknown) => void) => Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const scope = new AbortController();
  setMaxListeners(0, scope.signal);
  const follow = (): void => scope.abort(parent.reason);
  parent.addEventListener("abort", follow, { once: true });
  try {
    return await work(scope.signal, (reason) => scope.abort(reason));
  } catch (error) {
    throw scope.signal.aborted ? scope.signal.reason : error;
  } finally {
    parent.removeEventListener("abort", follow);
    scope.abort(SCOPE_ENDED);
  }
}

const SCOPE_ENDED = new Error("no longer needed");

export class TimeoutError extends Error {
  readonly code = "ETIMEDOUT";
}

/** Aborts `work` after `ms`, waits for it to end, and then rejects with a TimeoutError. */
export function withTimeout<T>(
  clock: Clock,
  ms: number,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return withScope(parent, async (signal, abort) => {
    const cancel = clock.after(ms, () => abort(new TimeoutError(`no answer within ${formatDuration(ms)}`)));
    try {
      return await work(signal);
    } finally {
      cancel();
    }
  });
}
