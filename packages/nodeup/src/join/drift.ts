import { configHash } from "@nodeboot/kops";
import { memberPaths } from "../assets/receipts.ts";
import { previewTasks } from "../host/preview.ts";
import type { Root } from "../host/root.ts";
import type { ArchiveTask, Task } from "../plan/task.ts";
import { loadNodeState } from "../state/node-state.ts";
import { writeDrift } from "../status/format.ts";
import type { WorkerBoot } from "./config-files.ts";
import { prepare, type Run } from "./prepare.ts";

function isManaged(task: Task): task is Task & (ArchiveTask | { path: string }) {
  return task.kind === "file" ? !task.ifAbsent : ["archive", "asset", "credential", "hosts"].includes(task.kind);
}

/** The files whose content the tasks are answerable for, with every member that an archive has installed. */
export async function managedPaths(tasks: readonly Task[], root: Root): Promise<string[]> {
  const paths: string[] = [];
  for (const task of tasks.filter(isManaged))
    paths.push(...(task.kind === "archive" ? await memberPaths(root, task) : [task.path]));
  return paths;
}

/** Says what a run would do to our files, and does none of it: an edit may be somebody's emergency repair. */
export async function findDrift(boot: WorkerBoot, run: Run): Promise<string[]> {
  const { root, imds, log } = run.world;
  const saved = await loadNodeState(root, log);
  // Without the saved config this would have to trouble the controller.
  if (!saved || configHash(saved.config.text) !== boot.NodeupConfigHash) return [];
  const { planned } = await prepare(boot, run, false);
  if (!planned) return [];
  const tasks = planned.plan.tasks.filter(isManaged).map((task) => ({ ...task, after: [], triggers: undefined }));
  // Expiry has a warning of its own.
  const certificates = { valid: true, fileFor: planned.certificates.fileFor.bind(planned.certificates) };
  const changes = await previewTasks(tasks, { root, imds, exec: undefined, certificates, signal: run.signal });
  const drifted = changes.map(({ summary }) => summary);
  await writeDrift(root, drifted);
  return drifted;
}
