import { ids, unitId } from "./steps.ts";
import type { Task, TaskId } from "./task.ts";

export const KUBELET_UNIT = "kubelet.service";
export const NETWORKD_UNIT = "systemd-networkd.service";

const NETWORK_USERS: readonly Task["kind"][] = ["packages", "asset", "archive", "certificates"];

/** Adds the edges that no single builder can know. */
export function orderAcrossComponents(tasks: readonly Task[], beforeKubelet: readonly TaskId[]): Task[] {
  const edges = new Map<TaskId, readonly TaskId[]>([
    // Pods arrive as soon as kubelet registers, so the machine must be complete by then.
    [unitId(KUBELET_UNIT), [...ids(tasks.filter(({ kind }) => kind !== "unit")), ...beforeKubelet]],
    // A restart of networkd can cut connections.
    [unitId(NETWORKD_UNIT), ids(tasks.filter(({ kind }) => NETWORK_USERS.includes(kind)))],
  ]);
  return tasks.map((task) => ({ ...task, after: [...new Set([...task.after, ...(edges.get(task.id) ?? [])])] }));
}
