import { runProgram, sleep, usageError } from "@nodeboot/daemon";
import { FLAGS } from "./options.ts";
import { KeyPool } from "./pki/keys.ts";

const USAGE = `nodeup sets up a kOps worker on EC2 and joins it to its cluster.

Usage: nodeup [flags]`;

void runProgram({
  name: "nodeup",
  usage: USAGE,
  flags: FLAGS,
  async run(options, operands, runtime) {
    if (operands.length > 0) throw usageError(`unknown command "${operands.join(" ")}"`);
    // Directories get the modes that we name, whatever the caller's umask.
    process.umask(0o022);
    const dryrun = options.dryrun || options.target === "dryrun";
    const keys = new KeyPool();
    if (!dryrun) keys.prepare(3);
    const world = await (await import("./real-world.ts")).realWorld(options, runtime);
    if (dryrun) {
      await (await import("./commands/dryrun.ts")).dryRun(options, world, runtime);
      return 0;
    }
    try {
      await (await import("./commands/join.ts")).join(options, keys, world, runtime);
      if (options.daemon) await sleep(runtime.clock, Infinity, runtime.signal);
    } catch (error) {
      if (!options.daemon || !runtime.signal.aborted) throw error;
    }
    return 0;
  },
});
