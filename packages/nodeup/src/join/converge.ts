import { LIFECYCLE_STATE } from "@nodeboot/aws";
import type { AssetCache } from "../assets/cache.ts";
import { alterations } from "../assets/receipts.ts";
import { type Attempt, type Job, runJobs } from "../executor/executor.ts";
import { checkGraph } from "../executor/graph.ts";
import { graphOf, jobsFor } from "../host/apply.ts";
import { compare } from "../host/handlers/assets.ts";
import { firstExpiry } from "../pki/expiries.ts";
import { KUBELET_KUBECONFIG } from "../pki/kubeconfig.ts";
import { BOOTSTRAP_TASK, type Task } from "../plan/task.ts";
import { carryOut, installCertificates } from "./carry-out.ts";
import type { WorkerBoot } from "./config-files.ts";
import { managedPaths } from "./drift.ts";
import type { Transition } from "./lifecycle.ts";
import { type Planned, prepare, type Prepared, type Run } from "./prepare.ts";
import { confirmWarmConfig } from "./warm-config.ts";

/** How the node stands after a run. */
export interface Converged {
  readonly phase: "configured" | "warming" | "adopted";
  readonly summary: string;
  /** Where Auto Scaling was taking the instance. */
  readonly lifecycleState?: string | undefined;
  /** Set when an Auto Scaling group may be waiting for this instance. */
  readonly transition?: Transition | undefined;
  /** When the first certificate expires, in wall time. */
  readonly expiresAt?: number | undefined;
  /** None on a machine that kOps's nodeup set up. */
  readonly managedPaths: readonly string[];
}

/** One whole run. */
export async function converge(boot: WorkerBoot, cache: AssetCache, run: Run): Promise<Converged> {
  const prepared = await prepare(boot, run, true);
  const { saved } = prepared;
  let { planned } = prepared;
  if (planned && saved?.warm && planned.state.config === saved.config && !planned.facts.warming) {
    const config = await confirmWarmConfig(saved, prepared, run);
    // The hash does not cover the secrets.
    if (config !== saved.config) planned = await prepared.planFor({ ...planned.state, config });
  }
  if (planned && (await gatherFirst(planned, prepared, cache, run))) return configure(planned, prepared, cache, run);

  // The node is Ready, so the controller gives it nothing. What an earlier run began must still be finished.
  const kept = saved && (await prepared.planFor(saved));
  if (!kept?.certificates.settle()) return adopted(prepared, run);
  if (kept.state.adopted) {
    await installCertificates(kept, prepared, cache, run);
    return adopted(prepared, run);
  }
  const node = await configure(kept, prepared, cache, run);
  if (planned?.state.config === kept.state.config) return node;
  const summary = `node ${kept.facts.nodeName} is already Ready, so the controller gives it no newer config; it keeps the one that it has`;
  run.world.log.warn({ code: "CONFIG_KEPT", message: summary, hint: "replace the instance to apply the new config" });
  return { ...node, phase: node.phase === "warming" ? "warming" : "adopted", summary };
}

/**
 * On a machine that has joined before, fetches all that could be refused before anything is changed. False when the
 * controller refuses because the node is Ready. A first join has nothing to lose, and overlaps the two.
 */
async function gatherFirst(
  { plan, certificates, state }: Planned,
  { aws }: Prepared,
  cache: AssetCache,
  run: Run,
): Promise<boolean> {
  const { root } = run.world;
  if (certificates.valid || !(await root.exists(KUBELET_KUBECONFIG))) return true;
  checkGraph(await graphOf(plan.tasks, root));
  const isInPlace = async (task: Task, signal: AbortSignal): Promise<boolean> => {
    if (task.kind !== "asset" && task.kind !== "archive") return false;
    if ((await alterations(root, task, signal, true))?.length === 0) return true;
    return task.kind === "asset" && !(await compare(root, { ...task, ...task.source }, task.mode, signal));
  };
  const isNewConfig = Object.keys(state.credentials).length === 0;
  const downloads = plan.tasks.flatMap((task): Job[] => {
    if (!isNewConfig || !("source" in task)) return [];
    const fetch = async ({ signal }: Attempt): Promise<unknown> =>
      (await isInPlace(task, signal)) || cache.fetch(task.source, signal);
    return [{ id: `Fetch/${task.id}`, after: [], run: fetch }];
  });
  // A package adds to the machine, and changes nothing that the old config needs. One from a new source must wait for it.
  const packages = plan.tasks.filter(({ kind, after }) => isNewConfig && kind === "packages" && after.length === 0);
  const installs = await jobsFor(packages, { ...run.world, aws, cache, certificates });
  let issued = false;
  const request = async (attempt: Attempt): Promise<unknown> => (issued = await certificates.request(attempt));
  const jobs = [
    { id: "Fetch/Certificates", loggedAs: BOOTSTRAP_TASK, after: [], run: request },
    ...downloads,
    ...installs,
  ];
  await runJobs(jobs, run.executor, run.signal);
  return issued;
}

async function configure(planned: Planned, prepared: Prepared, cache: AssetCache, run: Run): Promise<Converged> {
  const { facts, config, plan, state } = planned;
  const warm = facts.warming ? (state.warm ?? "waiting") : undefined;
  const counts = await carryOut(plan.tasks, { planned, prepared, cache, marks: { warm } }, run);
  return {
    phase: facts.warming ? "warming" : "configured",
    summary: `node ${facts.nodeName} is configured${facts.warming ? " for the warm pool, with kubelet off" : ""} (tasks: ${counts})`,
    lifecycleState: facts.lifecycleState,
    transition: config.EnableLifecycleHook ? transitionOf(prepared, facts.lifecycleState, true) : undefined,
    expiresAt: await firstExpiry(run.world.root, run.world.log),
    managedPaths: await managedPaths(plan.tasks, run.world.root),
  };
}

/** With no config we cannot know whether the group has a hook, and one left waiting ends the instance. */
async function adopted(prepared: Prepared, { world }: Run): Promise<Converged> {
  const lifecycleState = await prepared.step("LifecycleState", ({ signal }) =>
    world.imds.optional(LIFECYCLE_STATE, signal),
  );
  return {
    phase: "adopted",
    summary: `node ${prepared.identity.instanceId} is already Ready and holds valid credentials; it is left as it is`,
    lifecycleState,
    transition: lifecycleState === undefined ? undefined : transitionOf(prepared, lifecycleState, false),
    expiresAt: await firstExpiry(world.root, world.log),
    managedPaths: [],
  };
}

function transitionOf({ identity, group }: Prepared, targetState: string | undefined, expected: boolean): Transition {
  return { region: identity.region, instanceId: identity.instanceId, group, targetState, expected };
}
