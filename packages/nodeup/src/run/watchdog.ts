import type { Clock, Notifier } from "@nodeboot/daemon";

const BEAT_MS = 1000;

/** Feeds the watchdog while we wait for somebody else's work, until the returned function is called or `limitMs` is up. */
export function feedWatchdog(clock: Clock, notifier: Pick<Notifier, "alive">, limitMs = Infinity): () => void {
  const until = clock.monotonic() + limitMs;
  const beat = (): void => {
    notifier.alive();
    if (clock.monotonic() < until) cancel = clock.after(BEAT_MS, beat);
  };
  let cancel = clock.after(BEAT_MS, beat);
  return () => cancel();
}
