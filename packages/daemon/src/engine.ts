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

/** Node answers SIGUSR1 by opening a port on which any local user can run code as this process. */
export function shutOutDebugger(): void {
  // A listener takes the place of Node's own, for as long as it stays.
  process.on("SIGUSR1", () => {});
  // The signal may have come while Node was starting.
  if (process.features.inspector) process.getBuiltinModule("node:inspector").close();
}
