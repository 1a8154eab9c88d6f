import { effectiveHooks, effectiveVolumes } from "@nodeboot/kops";
import type { Plan } from "@nodeboot/plan/assemble.ts";
import { runtimeSocket } from "@nodeboot/plan/components/containerd.ts";
import { mountUnit } from "@nodeboot/plan/components/volumes.ts";
import type { FileTask, Task } from "@nodeboot/plan/task.ts";
import { readReceipt } from "../apply/receipts.ts";
import { hashOf } from "../state/originals.ts";
import type { WatchedFile, WatchList } from "../status/health/watch-list.ts";
import type { Root } from "../system/root.ts";
import type { CertificateStore } from "./certificate-store.ts";

/** What must stay as it is, now that the plan has been carried out. */
export async function watchListOf(
  { tasks, input }: Plan,
  certificates: Pick<CertificateStore, "fileFor">,
  root: Root,
): Promise<WatchList> {
  const { config, facts } = input;
  const started = new Set(tasks.flatMap((task) => (task.kind === "unit" && task.running ? task.name : [])));
  const filesOf = async (task: Task): Promise<WatchedFile[]> => {
    if (task.kind === "asset" || task.kind === "archive") {
      // A network plugin's pod commonly brings its own builds of these.
      const replaceable = task.id === "Archive/cni-plugins" || undefined;
      return ((await readReceipt(root, task)) ?? []).map((file) => ({ ...file, mode: task.mode, replaceable }));
    }
    if (task.kind === "signing-key") return [watched({ ...task, content: (await root.read(task.path)) ?? "" })];
    const file =
      task.kind === "credential" ? certificates.fileFor(task) : task.kind === "file" && !task.ifAbsent && task;
    return file ? [watched(file)] : [];
  };
  return {
    warming: facts.warming,
    containerdSocket: runtimeSocket(input),
    hooks: effectiveHooks(config).flatMap(({ unit, enabled }) => (enabled !== false && started.has(unit) ? unit : [])),
    mounts: effectiveVolumes(config).map(({ path, mountOptions }) => ({
      path,
      unit: mountUnit(path),
      readOnly: mountOptions.includes("ro"),
    })),
    files: (await Promise.all(tasks.map(filesOf))).flat(),
    hosts: tasks.flatMap((task) => (task.kind === "hosts" ? { path: task.path, records: task.records } : [])),
  };
}

function watched({ path, content, mode, owner }: Omit<FileTask, "kind">): WatchedFile {
  return { path, sha256: hashOf(content), mode, owner };
}
