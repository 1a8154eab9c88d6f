import type { AssetCache } from "../assets/cache.ts";
import { type Attempt, runJobs } from "../executor/executor.ts";
import { checkGraph } from "../executor/graph.ts";
import { jobsFor } from "../host/apply.ts";
import type { Outcome } from "../host/handlers/handler.ts";
import type { Task } from "../plan/task.ts";
import type { NodeState } from "../state/node-state.ts";
import { planChangeover } from "./leftovers.ts";
import type { Planned, Prepared, Run } from "./prepare.ts";

interface Work {
  readonly planned: Planned;
  readonly prepared: Prepared;
  readonly cache: AssetCache;
  readonly marks: Pick<NodeState, "warm" | "adopted">;
}

/** Saves the node's state, and then runs the tasks. Returns how many had each outcome, in words. */
export async function carryOut(
  tasks: readonly Task[],
  { planned: { plan, certificates }, prepared, cache, marks }: Work,
  { world, executor, signal }: Run,
): Promise<string> {
  const { log } = world;
  const changeover = tasks === plan.tasks ? await planChangeover(plan, world, signal) : undefined;
  const jobs = await jobsFor(changeover?.tasks ?? tasks, { ...world, aws: prepared.aws, cache, certificates });
  checkGraph(jobs);
  if (changeover) for (const note of plan.notes) log.info(note);
  await prepared.step("SaveConfig", async () => {
    await changeover?.begin();
    await certificates.save(prepared.saved, marks);
  });

  const ids: Record<Outcome, string[]> = { changed: [], unchanged: [], skipped: [] };
  const counted = jobs.map((job) => ({
    ...job,
    run: async (attempt: Attempt) => ids[await job.run(attempt)].push(job.id),
  }));
  await runJobs(counted, executor, signal);
  await changeover?.end();
  await cache.removePartials();
  if (ids.skipped.length > 0) log.info(`skipped under --root: ${ids.skipped.sort().join(", ")}`);
  return Object.entries(ids)
    .flatMap(([outcome, { length }]) => (length > 0 ? `${length} ${outcome}` : []))
    .join(", ");
}

/** Writes the certificates and restarts what is running on the old ones. It starts nothing, and touches nothing else. */
export async function installCertificates(
  planned: Planned,
  prepared: Prepared,
  cache: AssetCache,
  run: Run,
): Promise<void> {
  const { tasks } = planned.plan;
  const credentials = new Set(tasks.filter(({ kind }) => kind === "credential").map(({ id }) => id));
  const part = tasks
    .filter(({ id, triggers = [] }) => credentials.has(id) || triggers.some((trigger) => credentials.has(trigger)))
    .map((task) => ({ ...task, after: task.after.filter((id) => credentials.has(id)) }))
    .map((task) => (task.kind === "unit" ? { ...task, enabled: undefined, running: undefined } : task));
  const adopted = (prepared.saved ? prepared.saved.adopted : true) || undefined;
  await carryOut(part, { planned, prepared, cache, marks: { adopted } }, run);
}
