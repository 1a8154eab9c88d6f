import { previewTasks } from "../apply/preview.ts";
import { memberPaths } from "../apply/receipts.ts";
import type { ArchiveTask, Task } from "../plan/task.ts";
import { isCurrent, loadNodeState } from "../state/node-state.ts";
import { writeDrift } from "../status/files.ts";
import type { Root } from "../system/root.ts";
import { prepare, type Run } from "./prepare.ts";

function isManaged(task: Task): task is Task & (ArchiveTask | { path: string }) {
  return task.kind === "file"
    ? !task.ifAbsent
    : ["archive", "asset", "credential", "signing-key", "hosts"].includes(task.kind);
}

/** The files whose content the tasks are answerable for, with every member that an archive has installed. */
export async function managedPaths(tasks: readonly Task[], root: Root): Promise<string[]> {
  const paths: string[] = [];
  for (const task of tasks.filter(isManaged))
    paths.push(...(task.kind === "archive" ? await memberPaths(root, task) : [task.path]));
  return paths;
}

/** Says what a run would do to our files, and does none of it: an edit may be somebody's emergency repair. */
export async function findDrift(run: Run): Promise<string[]> {
  const { root, log } = run.services;
  const saved = await loadNodeState(root, log);
  // Without the saved config this would have to trouble the controller.
  if (!isCurrent(saved, run.source.key)) return [];
  const { target } = await prepare(run, false);
  if (!target) return [];
  const tasks = target.plan.tasks.filter(isManaged).map((task) => ({ ...task, after: [], triggers: undefined }));
  // Expiry has a warning of its own.
  const certificates = { valid: true, fileFor: target.certificates.fileFor.bind(target.certificates) };
  const changes = await previewTasks(tasks, { ...run.services, certificates, signal: run.signal });
  const drifted = changes.map(({ summary }) => summary);
  await writeDrift(root, drifted);
  return drifted;
}
