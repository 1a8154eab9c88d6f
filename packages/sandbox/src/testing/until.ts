import { setTimeout as sleep } from "node:timers/promises";

type Falsy = false | undefined | null | 0 | "";

/** Polls in real time, and resolves with the first truthy value. */
export async function until<T>(condition: () => T | Falsy | Promise<T | Falsy>, timeoutMs = 20_000): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`still false after ${timeoutMs} ms: ${condition.toString()}`);
    await sleep(10);
  }
}
