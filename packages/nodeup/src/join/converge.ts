import { LIFECYCLE_STATE } from "@nodeboot/aws";
import { DaemonError } from "@nodeboot/daemon";
import type { AssetCache } from "../assets/cache.ts";
import { type Attempt, runJob, runJobs } from "../executor/executor.ts";
import { checkGraph } from "../executor/graph.ts";
import { jobsFor } from "../host/apply.ts";
import type { Outcome } from "../host/handlers/handler.ts";
import { certificateExpiries } from "../pki/expiries.ts";
import type { Task } from "../plan/task.ts";
import { saveNodeState } from "../state/node-state.ts";
import type { WorkerBoot } from "./config-files.ts";
import { managedPaths } from "./drift.ts";
import { planChangeover } from "./leftovers.ts";
import type { Transition } from "./lifecycle.ts";
import { type Planned, prepare, type Prepared, type Run } from "./prepare.ts";

/** How the node stands after a run. */
export interface Converged {
  readonly phase: "configured" | "warming" | "adopted";
  readonly summary: string;
  /** Where Auto Scaling was taking the instance. */
  readonly lifecycleState?: string | undefined;
  /** Set when an Auto Scaling group may be waiting for this instance. */
  readonly transition?: Transition | undefined;
  /** When the first certificate expires, in wall time. */
  readonly expiresAt: number;
  readonly managedPaths: readonly string[];
}

/** One whole run. */
export async function converge(boot: WorkerBoot, cache: AssetCache, run: Run): Promise<Converged> {
  return carryOut(await prepare(boot, run, true), cache, run);
}

/** Runs the plan, or `only` a part of it. */
export async function carryOut(
  prepared: Prepared,
  cache: AssetCache,
  run: Run,
  only?: readonly Task[],
): Promise<Converged> {
  const { planned } = prepared;
  if (!planned) return adopted(prepared, run);
  const { facts, config, plan } = planned;
  try {
    const counts = await apply(only ?? plan.tasks, planned, { ...prepared, cache }, run);
    return {
      phase: facts.warming ? "warming" : "configured",
      summary: `node ${facts.nodeName} is configured${facts.warming ? " for the warm pool, with kubelet off" : ""} (tasks: ${counts})`,
      lifecycleState: facts.lifecycleState,
      transition: config.EnableLifecycleHook ? transitionOf(prepared, facts.lifecycleState, true) : undefined,
      expiresAt: await firstExpiry(run),
      managedPaths: await managedPaths(plan.tasks, run.world.root),
    };
  } catch (error) {
    if (error instanceof DaemonError && error.code === "NODE_ADOPTED") return adopted(prepared, run);
    throw error;
  }
}

/** With no config we cannot know whether the group has a hook, and one left waiting ends the instance. */
async function adopted(prepared: Prepared, run: Run): Promise<Converged> {
  const read = ({ signal }: Attempt): Promise<string | undefined> => run.world.imds.optional(LIFECYCLE_STATE, signal);
  const lifecycleState = await runJob({ id: "LifecycleState", after: [], run: read }, run.executor, run.signal);
  return {
    phase: "adopted",
    summary: `node ${prepared.identity.instanceId} is already Ready and holds valid credentials; it is left as it is`,
    lifecycleState,
    transition: lifecycleState === undefined ? undefined : transitionOf(prepared, lifecycleState, false),
    expiresAt: await firstExpiry(run),
    managedPaths: [],
  };
}

function transitionOf({ identity, group }: Prepared, targetState: string | undefined, expected: boolean): Transition {
  return { region: identity.region, instanceId: identity.instanceId, group, targetState, expected };
}

async function firstExpiry({ world }: Run): Promise<number> {
  return Math.min(...Object.values(await certificateExpiries(world.root, world.log)));
}

async function apply(
  tasks: readonly Task[],
  { plan, certificates, state, stateIsSaved }: Planned,
  { aws, cache }: Prepared & { cache: AssetCache },
  { world, executor, signal }: Run,
): Promise<string> {
  const { root, log } = world;
  const changeover = tasks === plan.tasks ? await planChangeover(plan, world, signal) : undefined;
  const jobs = await jobsFor(changeover?.tasks ?? tasks, { ...world, aws, cache, certificates });
  checkGraph(jobs);
  for (const note of plan.notes) log.info(note);
  await changeover?.begin();
  if (!stateIsSaved)
    await runJob({ id: "SaveConfig", after: [], run: () => saveNodeState(root, state) }, executor, signal);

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
