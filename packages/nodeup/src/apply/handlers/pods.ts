import type { PodRestartTask } from "../../plan/task.ts";
import { ctr } from "../../system/ctr.ts";
import { commandFailure, mustRun } from "../../system/exec.ts";
import { isRunning } from "../../system/systemd.ts";
import type { Outcome, SystemContext } from "./handler.ts";

const ALREADY_ENDED = /not found|no running task|already finished/;

export async function applyPodRestart(
  { container, address }: PodRestartTask,
  context: SystemContext,
): Promise<Outcome> {
  const { exec, signal, triggered, log } = context;
  if (!triggered || !(await kubeletHasRun(context))) return "unchanged";
  const filter = `labels."io.kubernetes.container.name"==${container},labels."io.kubernetes.pod.namespace"==kube-system`;
  const ids = (await mustRun(exec, ctr(address, "containers", "list", "--quiet", filter), { signal })).match(/\S+/g);
  for (const id of ids ?? []) {
    const argv = ctr(address, "tasks", "kill", id);
    const result = await exec(argv, { signal });
    if (result.status !== 0 && !ALREADY_ENDED.test(result.stderr)) throw commandFailure(argv, result);
  }
  if (ids) log.info(`${container}: ended, for kubelet to start it again`);
  return ids ? "changed" : "unchanged";
}

/** A first join has no pods, and must not wait for containerd to say so. */
async function kubeletHasRun({ root, systemd, signal }: SystemContext): Promise<boolean> {
  if (await root.exists("/var/lib/kubelet/pods")) return true;
  const state = await systemd.show("kubelet.service", signal);
  return isRunning(state) || Number(state.InactiveExitTimestampMonotonic) > 0;
}
