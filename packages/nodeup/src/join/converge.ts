import { DaemonError } from "@nodeboot/daemon";
import type { AssetCache } from "../assets/cache.ts";
import { type Attempt, runJobs } from "../executor/executor.ts";
import { checkGraph } from "../executor/graph.ts";
import { type Host, jobsFor } from "../host/apply.ts";
import type { Outcome } from "../host/handlers/handler.ts";
import { saveNodeState } from "../state/node-state.ts";
import type { WorkerBoot } from "./config-files.ts";
import type { Transition } from "./lifecycle.ts";
import { type Planned, prepare, type Run } from "./prepare.ts";

export interface Converged {
  /** One line that says how the node stands. */
  readonly summary: string;
  /** Set when an Auto Scaling group may be waiting for this instance. */
  readonly transition?: Transition | undefined;
}

/** One whole run. */
export async function converge(boot: WorkerBoot, cache: AssetCache, run: Run): Promise<Converged> {
  const { identity, aws, planned } = await prepare(boot, run, true);
  const { instanceId, region } = identity;
  let summary = `node ${instanceId} is already Ready and holds valid credentials; it is left as it is`;
  try {
    if (planned) summary = await apply(planned, { cache, aws }, run);
  } catch (error) {
    if (!(error instanceof DaemonError && error.code === "NODE_ADOPTED")) throw error;
  }
  const group = `${boot.InstanceGroupName}.${planned?.config.ClusterName ?? boot.ClusterName}`;
  return {
    summary,
    transition: planned?.config.EnableLifecycleHook
      ? { region, group, instanceId, targetState: planned.facts.lifecycleState }
      : undefined,
  };
}

async function apply(
  planned: Planned,
  means: Pick<Host, "cache" | "aws">,
  { world, executor, signal }: Run,
): Promise<string> {
  const { plan, certificates, facts } = planned;
  const { root, log } = world;
  const jobs = await jobsFor(plan.tasks, { ...world, ...means, certificates });
  checkGraph(jobs);
  for (const note of plan.notes) log.info(note);
  if (!planned.stateIsSaved) await saveNodeState(root, planned.state);

  const ids: Record<Outcome, string[]> = { changed: [], unchanged: [], skipped: [] };
  const counted = jobs.map((job) => ({
    ...job,
    run: async (attempt: Attempt) => ids[await job.run(attempt)].push(job.id),
  }));
  await runJobs(counted, executor, signal);
  await means.cache.removePartials();
  if (ids.skipped.length > 0) log.info(`skipped under --root: ${ids.skipped.sort().join(", ")}`);
  const counts = Object.entries(ids).flatMap(([outcome, { length }]) => (length > 0 ? `${length} ${outcome}` : []));
  return `node ${facts.nodeName} is configured (tasks: ${counts.join(", ")})`;
}
