import { setFlagsFromString } from "node:v8";

/** The heavy work is all native. V8's optimisers would take over 10 MiB, and CPU that a boot needs, for no gain. */
export function skipOptimisers(): void {
  setFlagsFromString("--liftoff-only --no-opt");
}

/** For a process that stays and mostly sleeps. Left alone, V8 lets garbage double the heap before it collects. */
export function preferSmallToFast(): void {
  skipOptimisers();
  setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1");
}
