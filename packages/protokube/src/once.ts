import { classify, errorCode, type Runtime } from "@nodeboot/daemon";
import { findCluster } from "./cluster.ts";
import type { Effects } from "./effects.ts";
import { createKeepers, describeSets } from "./keepers.ts";
import type { PassResult, RecordKeeper } from "./record/keeper.ts";
import type { Settings } from "./settings.ts";

const RACES_TO_LOSE = 5;

/** One pass over every name, whose sets it prints. Returns the exit status. */
export async function runOnce(settings: Settings, effects: Effects, runtime: Runtime): Promise<number> {
  const { log, print, signal } = runtime;
  const cloud = await effects.connect(signal);
  const cluster = settings["cluster-id"] ?? (await findCluster(cloud, signal));
  let status = 0;
  for (const keeper of await createKeepers(cluster, cloud, settings, effects, runtime)) {
    const { name } = keeper.target;
    try {
      const result = await passDespiteRaces(keeper, runtime);
      for (const line of describeSets(name, result)) print(settings.dryrun ? `would keep ${line}` : line);
      for (const conflict of result.conflicts) log.error(conflict);
      if (result.censusFailure) log.warn(result.censusFailure);
      if (result.conflicts.length > 0) status = 1;
    } catch (error) {
      signal.throwIfAborted();
      const failure = classify(error).within(`cannot keep ${name}`);
      if (!failure.retryable) throw failure;
      log.error(failure);
      status = 1;
    }
  }
  return status;
}

/** Losing a swap to another instance is no fault, so it does not end the run. */
async function passDespiteRaces(keeper: RecordKeeper, { clock, signal }: Runtime): Promise<PassResult> {
  for (let lost = 0; ; lost++) {
    try {
      return await keeper.pass(clock.monotonic(), signal);
    } catch (error) {
      if (errorCode(error) !== "RECORD_CHANGED" || lost === RACES_TO_LOSE) throw error;
    }
  }
}
