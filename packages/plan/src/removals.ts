import { isWithin } from "@nodeboot/kops";
import { Edges } from "./edges.ts";
import { ids, unit, unitId } from "./make-task.ts";
import type { RemovalTask, Task, TaskId } from "./task.ts";

/** To stop one of these would unmount a file system, or end every process in it. */
const NEVER_STOPPED = /\.(mount|automount|swap|slice)$/;
const SERVICE_PREFIX = unitId("");

/** A file that an earlier run wrote, and that this plan does not hold. */
export interface Leftover extends Omit<RemovalTask, "kind"> {
  readonly readers: readonly TaskId[];
  /** The unit that goes with it. */
  readonly retires?: string | undefined;
}

/**
 * The plan, after tasks that undo the leftovers: units stop while their files are still there, then the files go, and
 * only then is anything written or started.
 */
export function withRemovals(tasks: readonly Task[], leftovers: readonly Leftover[]): readonly Task[] {
  if (leftovers.length === 0) return tasks;
  const planned = new Set(ids(tasks));
  // Nothing is taken away from a node that the controller then refuses.
  const first = ids(tasks.filter(({ kind, after }) => kind === "certificates" && after.length === 0));
  const retired = new Set(leftovers.flatMap(({ retires }) => retires ?? []));
  const stops = [...retired].map((name): Task => {
    const running = NEVER_STOPPED.test(name) ? undefined : false;
    return { id: `Retire/${name}`, kind: "unit", name, enabled: false, running, optional: true, after: first };
  });
  const removals = leftovers.map(
    ({ path, place, hashes, belongsToSystem }) =>
      ({ id: removalId(path), kind: "removal", path, place, hashes, belongsToSystem, after: [] }) satisfies Task,
  );
  // Such as chrony, once its own settings are back: it restarts only if it runs.
  const formerReaders = [...new Set(leftovers.flatMap(({ readers }) => readers))]
    .filter((id) => id.startsWith(SERVICE_PREFIX) && !planned.has(id))
    .map((id) => id.slice(SERVICE_PREFIX.length))
    .filter((name) => !retired.has(name) && !NEVER_STOPPED.test(name))
    .map((name) => unit(name, { enabled: undefined, running: undefined, optional: true }));
  const reload: Task = { id: "Command/forget-units", kind: "command", argv: ["systemctl", "daemon-reload"], after: [] };

  const edges = new Edges([...tasks, ...stops, ...removals, ...formerReaders, reload]);
  const stopped = edges.milestone("Retired", [...first, ...ids(stops)]);
  const early: TaskId[] = [reload.id];
  for (const { path, readers } of leftovers) {
    const id = removalId(path);
    const volumes = ids(tasks.filter((task) => task.kind === "volume" && isWithin(path, task.mountPoint)));
    edges.wait(id, [stopped, ...volumes]);
    for (const reader of readers) edges.react(reader, [id]);
    if (volumes.length === 0) {
      early.push(id);
      if (path.includes("/systemd/system/")) edges.react(reload.id, [id]);
    } else {
      const onVolume = tasks.filter(({ kind, after }) => kind !== "volume" && volumes.some((v) => after.includes(v)));
      for (const task of onVolume) if (task.kind !== "directory") edges.wait(task.id, [id]);
    }
  }
  const removed = edges.milestone("Removed", [stopped, ...early]);
  for (const { id } of [...tasks, ...formerReaders]) if (!first.includes(id)) edges.wait(id, [removed]);
  return edges.toTasks();
}

function removalId(path: string): TaskId {
  return `Remove/${path}`;
}
