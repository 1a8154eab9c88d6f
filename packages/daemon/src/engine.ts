import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** The heavy work is all native. V8's compilers would take over 10 MiB, and CPU that a boot needs, for no gain. */
export function skipOptimisers(): void {
  setFlagsFromString("--no-opt --no-maglev --no-sparkplug");
  // From Node 24, TurboFan recompiles undici's parser unless the last two are given.
  setFlagsFromString("--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering");
  // V8 would compile each regular expression twice: to bytecode at its first use, and to machine code at its second.
  setFlagsFromString("--regexp-tier-up-ticks=0");
}

/** For a process that stays and mostly sleeps. Left alone, V8 lets garbage double the heap before it collects. */
export function preferSmallToFast(): void {
  skipOptimisers();
  setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1");
}

/** For a process that parses many large replies and keeps little of each. V8 would let the heap grow fourfold first. */
export function collectEarly(): void {
  // From Node 24, the young generation alone may grow to over 100 MiB.
  setFlagsFromString("--heap-growing-percent=30 --semi-space-growth-factor=1");
}

type Collect = (options?: { type: "minor" }) => void;
let collect: Collect | undefined;

function collectGarbage(options?: { type: "minor" }): void {
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc") as Collect;
  }
  if (options) collect(options);
  else collect();
}

const SWEEP_EVERY_BYTES = 4 * 1024 * 1024;
let unswept = 0;

/**
 * Call this with a buffer that nothing will read again. V8 does not count the memory of buffers, and would let 64 MiB
 * of them pile up, each on fresh pages that the kernel must first clear.
 */
export function release({ buffer, byteLength }: Uint8Array): void {
  // Node 20 has no `transfer`, and memory that is shared with another buffer has to wait for the collector.
  const memory = buffer as ArrayBuffer & { transfer?: (length: number) => unknown };
  if (memory.transfer && byteLength === memory.byteLength) memory.transfer(0);
  else countGarbage(byteLength);
}

/** For buffers that another may still be reading. They are collected before many have piled up. */
export function countGarbage(bytes: number): void {
  unswept += bytes;
  if (unswept < SWEEP_EVERY_BYTES) return;
  unswept = 0;
  collectGarbage({ type: "minor" });
}

/** Node answers SIGUSR1 by opening a port on which any local user can run code as this process. */
export function shutOutDebugger(): void {
  // A listener takes the place of Node's own, for as long as it stays.
  process.on("SIGUSR1", () => {});
  // The signal may have come while Node was starting.
  if (process.features.inspector) process.getBuiltinModule("node:inspector").close();
}
