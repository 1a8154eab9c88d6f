import { join } from "node:path";
import { configHash } from "@nodeboot/kops";
import { previewTasks } from "../host/preview.ts";
import type { Task } from "../plan/task.ts";
import { loadNodeState } from "../state/node-state.ts";
import { writeDrift } from "../status/format.ts";
import type { WorkerBoot } from "./config-files.ts";
import { prepare, type Run } from "./prepare.ts";

/** The files whose content a task is answerable for. */
export function managedPaths(task: Task): string[] {
  if (task.kind === "archive") return task.required.map((name) => join(task.directory, name));
  if (task.kind === "file") return task.ifAbsent ? [] : [task.path];
  return task.kind === "asset" || task.kind === "credential" || task.kind === "hosts" ? [task.path] : [];
}

/** Says what a run would do to our files, and does none of it: an edit may be somebody's emergency repair. */
export async function findDrift(boot: WorkerBoot, run: Run): Promise<string[]> {
  const { root, imds, log } = run.world;
  const saved = await loadNodeState(root, log);
  // Without the saved config this would have to trouble the controller.
  if (!saved || configHash(saved.config.text) !== boot.NodeupConfigHash) return [];
  const { planned } = await prepare(boot, run, false);
  if (!planned) return [];
  const tasks = planned.plan.tasks
    .filter((task) => task.kind === "archive" || managedPaths(task).length > 0)
    .map((task) => ({ ...task, after: [], triggers: undefined }));
  // Expiry has a warning of its own.
  const certificates = { valid: true, fileFor: planned.certificates.fileFor.bind(planned.certificates) };
  const changes = await previewTasks(tasks, { root, imds, exec: undefined, certificates, signal: run.signal });
  const drifted = changes.map(({ summary }) => summary);
  await writeDrift(root, drifted);
  return drifted;
}
