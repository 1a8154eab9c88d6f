import type { AssetCache } from "../assets/cache.ts";
import { runJob } from "../executor/executor.ts";
import { type Exec, mustRun } from "../host/exec.ts";
import { BOOTSTRAP_TASK, type Task } from "../plan/task.ts";
import type { WorkerBoot } from "./config-files.ts";
import { carryOut, type Converged } from "./converge.ts";
import { prepare, type Run } from "./prepare.ts";

// These pods mount their kubeconfig as a single file and read it once, so only a new container sees a new one.
const POD_READERS = ["kube-proxy", "kube-router"];

/** Asks for new certificates and installs them, touching nothing else. Null when the node is Ready and so refused. */
export async function renew(boot: WorkerBoot, cache: AssetCache, run: Run): Promise<Converged | null> {
  const prepared = await prepare(boot, run, false);
  const { planned } = prepared;
  if (!planned) return null;
  // A node that kOps joined has only now been given its config, and needs all of the plan.
  if (!planned.stateIsSaved) return carryOut(prepared, cache, run);

  const job = { id: BOOTSTRAP_TASK, after: [], run: planned.certificates.replace.bind(planned.certificates) };
  if (!(await runJob(job, run.executor, run.signal))) return null;
  const node = await carryOut(prepared, cache, run, credentialsAndReaders(planned.plan.tasks));
  const { exec } = run.world;
  const requested = planned.plan.tasks.flatMap((task) => (task.kind === "credential" ? task.name : []));
  const readers = POD_READERS.filter((name) => requested.some((other) => other === name));
  if (exec && !planned.facts.warming)
    await endContainers(readers, planned.config.containerdConfig.address, exec, run.signal);
  return node;
}

function credentialsAndReaders(tasks: readonly Task[]): Task[] {
  const credentials = new Set(tasks.filter(({ kind }) => kind === "credential").map(({ id }) => id));
  return tasks
    .filter(({ id, triggers = [] }) => credentials.has(id) || triggers.some((trigger) => credentials.has(trigger)))
    .map((task) => ({ ...task, after: task.after.filter((id) => credentials.has(id)) }));
}

/** kubelet starts each of them again. */
async function endContainers(
  names: readonly string[],
  address: string | undefined,
  exec: Exec,
  signal: AbortSignal,
): Promise<void> {
  const ctr = ["ctr", ...(address ? ["--address", address] : []), "--namespace", "k8s.io"] as const;
  for (const name of names) {
    const filter = `labels."io.kubernetes.container.name"==${name},labels."io.kubernetes.pod.namespace"==kube-system`;
    const ids = await mustRun(exec, [...ctr, "containers", "list", "--quiet", filter], { signal });
    // This fails, harmlessly, for a container that has already ended.
    for (const id of ids.match(/\S+/g) ?? []) await exec([...ctr, "tasks", "kill", id], { signal });
  }
}
