import { DaemonError } from "@nodeboot/daemon";
import type { AssetCache } from "../assets/cache.ts";
import { type Attempt, runJobs } from "../executor/executor.ts";
import { checkGraph } from "../executor/graph.ts";
import { jobsFor } from "../host/apply.ts";
import type { Outcome } from "../host/handlers/handler.ts";
import { saveNodeState } from "../state/node-state.ts";
import type { WorkerBoot } from "./config-files.ts";
import { type Planned, prepare, type Run } from "./prepare.ts";

/** One whole run. Returns a line that says how the node stands. */
export async function converge(boot: WorkerBoot, cache: AssetCache, run: Run): Promise<string> {
  const { identity, planned } = await prepare(boot, run, true);
  const adopted = `node ${identity.instanceId} is already Ready and holds valid credentials; it is left as it is`;
  try {
    return planned ? await apply(planned, cache, run) : adopted;
  } catch (error) {
    if (error instanceof DaemonError && error.code === "NODE_ADOPTED") return adopted;
    throw error;
  }
}

async function apply(planned: Planned, cache: AssetCache, { world, executor, signal }: Run): Promise<string> {
  const { plan, certificates, facts } = planned;
  const { root, log } = world;
  const jobs = await jobsFor(plan.tasks, { ...world, cache, certificates });
  checkGraph(jobs);
  for (const note of plan.notes) log.info(note);
  if (!planned.stateIsSaved) await saveNodeState(root, planned.state);

  const ids: Record<Outcome, string[]> = { changed: [], unchanged: [], skipped: [] };
  const counted = jobs.map((job) => ({
    ...job,
    run: async (attempt: Attempt) => ids[await job.run(attempt)].push(job.id),
  }));
  await runJobs(counted, executor, signal);
  await cache.removePartials();
  if (ids.skipped.length > 0) log.info(`skipped under --root: ${ids.skipped.sort().join(", ")}`);
  const counts = Object.entries(ids).flatMap(([outcome, { length }]) => (length > 0 ? `${length} ${outcome}` : []));
  return `node ${facts.nodeName} is configured (tasks: ${counts.join(", ")})`;
}
