import { join } from "node:path";
import type { AwsApi, Imds } from "@nodeboot/aws";
import type { Log } from "@nodeboot/daemon";
import pLimit from "p-limit";
import type { AssetCache } from "../assets/cache.ts";
import type { Attempt, Job } from "../executor/executor.ts";
import type { GraphNode } from "../executor/graph.ts";
import type { CredentialTask, FileTask, Task, TaskId } from "../plan/task.ts";
import { Markers } from "../state/markers.ts";
import { STATE_DIRECTORY } from "../state/paths.ts";
import type { Exec } from "./exec.ts";
import { applyArchive, applyAsset } from "./handlers/assets.ts";
import { applyCommand } from "./handlers/command.ts";
import { applyDirectory, applyFile, applySymlink } from "./handlers/files.ts";
import type { FileContext, Outcome, SystemContext } from "./handlers/handler.ts";
import { applyHosts } from "./handlers/hosts.ts";
import { applyImage } from "./handlers/images.ts";
import { applyModule, applySysctl } from "./handlers/kernel.ts";
import { applyPackages } from "./handlers/packages.ts";
import { applyPodRestart } from "./handlers/pods.ts";
import { applyPrefix } from "./handlers/prefix.ts";
import { applyRemoval } from "./handlers/removal.ts";
import { applyUnit } from "./handlers/units.ts";
import { applyVolume } from "./handlers/volume.ts";
import { refuseObstacles } from "./obstacles.ts";
import type { Root } from "./root.ts";
import { Systemd } from "./systemd.ts";

// A config may hold thousands of files and hooks; descriptors and processes are finite.
const FILES_AT_ONCE = 32;
const UNITS_AT_ONCE = 8;

export interface CertificateSource {
  obtain(attempt: Attempt): Promise<Outcome>;
  fileFor(task: CredentialTask): FileTask | undefined;
}

export interface Host {
  readonly root: Root;
  readonly exec: Exec | undefined;
  readonly imds: Imds;
  readonly aws: AwsApi;
  readonly cache: AssetCache;
  readonly certificates: CertificateSource;
  readonly log: Log;
}

/** Tasks that still have to react to a change. A task is noted here before the change is made. */
export function pendingReactions(root: Root): Markers {
  return new Markers(root, `${STATE_DIRECTORY}/pending.v1`);
}

function pathsOf(task: Task): string[] {
  if (task.kind === "archive") return task.required.map((name) => join(task.directory, name));
  return "path" in task && task.kind !== "directory" && task.kind !== "removal" ? [task.path] : [];
}

/** Each task with the places that it writes: located, because /lib/x and /usr/lib/x are one file. */
export function graphOf(tasks: readonly Task[], root: Root): Promise<(GraphNode & { task: Task })[]> {
  return pLimit(FILES_AT_ONCE).map(tasks, async (task) => {
    const writes = await Promise.all(pathsOf(task).map((path) => root.locateEntry(path)));
    return { id: task.id, after: task.after, writes, task };
  });
}

/** Binds each task to its handler. Only reads the host: nothing changes until a job runs. */
export async function jobsFor(tasks: readonly Task[], host: Host): Promise<Job<Outcome>[]> {
  const { root, exec, imds, aws, cache, certificates, log } = host;
  const pending = pendingReactions(root);
  const system = exec && { exec, imds, aws, systemd: new Systemd(exec) };
  const [fileSlot, unitSlot] = [pLimit(FILES_AT_ONCE), pLimit(UNITS_AT_ONCE)];
  const watchers = new Map<TaskId, TaskId[]>(tasks.map(({ id }) => [id, []]));
  for (const { id, triggers = [] } of tasks) for (const trigger of triggers) watchers.get(trigger)?.push(id);

  const handle = async (task: Task, context: FileContext): Promise<Outcome> => {
    const onSystem = async (act: (context: SystemContext) => Promise<Outcome>): Promise<Outcome> =>
      system ? act({ ...context, ...system }) : "skipped";
    switch (task.kind) {
      case "file":
        return fileSlot(() => applyFile(task, context));
      case "removal":
        return fileSlot(() => applyRemoval(task, context));
      case "directory":
        return applyDirectory(task, context);
      case "symlink":
        return applySymlink(task, context);
      case "certificates":
        return certificates.obtain(context);
      case "credential": {
        const file = certificates.fileFor(task);
        if (!file) throw new Error(`no ${task.name} certificate was requested`);
        return applyFile(file, context);
      }
      case "asset":
        return applyAsset(task, context);
      case "archive":
        return applyArchive(task, context);
      case "packages":
        return onSystem((live) => applyPackages(task, live));
      case "sysctl":
        return onSystem(applySysctl);
      case "module":
        return onSystem((live) => applyModule(task, live));
      case "unit":
        return onSystem((live) => unitSlot(() => applyUnit(task, live)));
      case "command":
        return onSystem((live) => applyCommand(task, live));
      case "hosts":
        return applyHosts(task, context);
      case "volume":
        return onSystem((live) => applyVolume(task, live));
      case "download":
        return (await cache.holds(task.source, context.signal))
          ? "unchanged"
          : cache.fetch(task.source, context.signal).then(() => "changed");
      case "image":
        return onSystem((live) => applyImage(task, live));
      case "pod-restart":
        return onSystem((live) => applyPodRestart(task, live));
      case "ipv6-prefix":
        return onSystem(applyPrefix);
      case "milestone":
        return "unchanged";
    }
  };

  const run = async (task: Task, attempt: Attempt): Promise<Outcome> => {
    const triggered = task.triggers !== undefined && (await pending.has(task.id));
    const beforeChange = async (): Promise<void> => {
      attempt.signal.throwIfAborted();
      await Promise.all((watchers.get(task.id) ?? []).map((id) => pending.set(id)));
    };
    const outcome = await handle(task, { ...attempt, root, log, cache, triggered, beforeChange });
    if (triggered && outcome !== "skipped") await pending.clear(task.id);
    log.debug(`${task.id}: ${outcome}`);
    return outcome;
  };

  await refuseObstacles(tasks, root);
  const graph = await graphOf(tasks, root);
  return graph.map(({ task, ...node }) => ({ ...node, run: (attempt: Attempt) => run(task, attempt) }));
}
