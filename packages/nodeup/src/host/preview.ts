import type { Imds } from "@nodeboot/aws";
import { shownUrl } from "../assets/download.ts";
import { alterations } from "../assets/receipts.ts";
import { dependentsOf } from "../executor/graph.ts";
import type { ArchiveTask, AssetSource, AssetTask, FileTask, Task, TaskId } from "../plan/task.ts";
import { type CertificateSource, pendingReactions } from "./apply.ts";
import type { Exec } from "./exec.ts";
import { describeFileChange, type Disclosure } from "./file-diff.ts";
import { compare } from "./handlers/assets.ts";
import { fileFault, isTaken } from "./handlers/files.ts";
import { withRecords } from "./handlers/hosts.ts";
import { imageIsPlaced } from "./handlers/images.ts";
import { surveyPackages } from "./handlers/packages.ts";
import { interfaceWithoutPrefix } from "./handlers/prefix.ts";
import { surveyRemoval } from "./handlers/removal.ts";
import { surveyUnits } from "./handlers/units.ts";
import { mountedAt } from "./handlers/volume.ts";
import type { Root } from "./root.ts";
import { Systemd } from "./systemd.ts";

export interface Change {
  readonly task: TaskId;
  readonly summary: string;
  readonly diff?: string | undefined;
  /** `--root` would skip it. */
  readonly skipped?: boolean;
  /** No content changes, so nothing restarts for it. */
  readonly inert?: boolean;
}

export interface Previewer extends Disclosure {
  readonly root: Root;
  readonly exec: Exec | undefined;
  readonly imds: Imds;
  readonly certificates: Pick<CertificateSource, "fileFor"> & { readonly valid: boolean };
  readonly signal: AbortSignal;
}

type Found = Omit<Change, "task"> | undefined;

/** What running the tasks would change, in an order in which they could run. It only reads. */
export async function previewTasks(tasks: readonly Task[], host: Previewer): Promise<Change[]> {
  const pending = pendingReactions(host.root);
  const changes = new Map<TaskId, Change>();
  const changesContent = (id: TaskId): boolean => changes.has(id) && !changes.get(id)?.inert;
  for (const task of inOrder(tasks)) {
    const triggered =
      task.triggers !== undefined && (task.triggers.some(changesContent) || (await pending.has(task.id)));
    const found = await preview(task, triggered, host);
    if (found) changes.set(task.id, { task: task.id, ...found });
  }
  return [...changes.values()];
}

function inOrder(tasks: readonly Task[]): Task[] {
  const dependents = dependentsOf(tasks);
  const blockers = new Map(tasks.map(({ id, after }) => [id, new Set(after)]));
  const ordered = tasks.filter(({ after }) => after.length === 0);
  for (const { id } of ordered) {
    for (const next of dependents.get(id) ?? []) {
      if (blockers.get(next.id)?.delete(id) && blockers.get(next.id)?.size === 0) ordered.push(next);
    }
  }
  return ordered;
}

async function preview(task: Task, triggered: boolean, host: Previewer): Promise<Found> {
  const { root, exec, imds, certificates, signal } = host;
  const onSystem = (needed: unknown, summary: string): Found => (needed ? { summary, skipped: !exec } : undefined);
  switch (task.kind) {
    case "file":
      return previewFile(task, host);
    case "removal": {
      const step = await surveyRemoval(task, root, signal);
      return step && { summary: step.summary, inert: step.action === "leave" };
    }
    case "credential": {
      const file = certificates.valid && certificates.fileFor(task);
      return file ? previewFile(file, host) : { summary: `write ${task.path} from the new ${task.name} certificate` };
    }
    case "certificates":
      return certificates.valid
        ? undefined
        : { summary: `request certificates: ${task.requests.map(({ name }) => name).join(", ")}` };
    case "directory":
      return (await root.exists(task.path)) ? undefined : { summary: `create directory ${task.path}` };
    case "symlink":
      return (await isTaken(root, task.path)) ? undefined : { summary: `link ${task.path} to ${task.target}` };
    case "hosts": {
      const before = (await root.readText(task.path)) ?? "";
      const content = withRecords(before, task.records);
      return content === before ? undefined : describeFileChange(root, { path: task.path, content }, host);
    }
    case "asset":
    case "archive":
      return previewDownload(task, root, signal);
    case "packages": {
      const missing = exec ? (await surveyPackages(task, exec, signal)).missing : task.names;
      return onSystem(missing.length, `install packages: ${missing.join(" ")}`);
    }
    case "unit": {
      if (!exec) return onSystem(true, `${task.name}: ${describeWanted(task)}`);
      const steps = await surveyUnits(task, { systemd: new Systemd(exec), root, signal, triggered });
      const lines = steps.flatMap(({ name, toggle, job }) =>
        toggle || job ? `${[toggle, job].filter(Boolean).join(" and ")} ${name}` : [],
      );
      return onSystem(lines.length, lines.join(", "));
    }
    case "sysctl":
      return onSystem(triggered, "load the kernel settings");
    case "module":
      return onSystem(!(await root.exists(`/sys/module/${task.name}`)), `load kernel module ${task.name}`);
    case "command":
      return onSystem(triggered, `run ${task.argv.join(" ")}`);
    case "volume":
      return onSystem(
        !exec || !(await mountedAt(task.mountPoint, { exec, signal })),
        `mount ${task.device} on ${task.mountPoint}, formatting it as ${task.filesystem} only if it is blank`,
      );
    case "image":
      return onSystem(
        !(await imageIsPlaced(task, root)),
        "source" in task ? `load image ${origin(task.source)}` : `pull image ${task.reference}`,
      );
    case "pod-restart":
      return onSystem(triggered, `restart ${task.container}, if it is running`);
    case "ipv6-prefix":
      return onSystem(await interfaceWithoutPrefix(imds, root, signal), "have EC2 assign an IPv6 prefix");
    case "download":
    case "milestone":
      return undefined;
  }
}

async function previewFile(task: FileTask, host: Previewer): Promise<Found> {
  const fault = await fileFault(host.root, task);
  return fault && { ...(await describeFileChange(host.root, task, host)), inert: fault === "attributes" };
}

async function previewDownload(task: AssetTask | ArchiveTask, root: Root, signal: AbortSignal): Promise<Found> {
  const altered =
    task.kind === "archive"
      ? await alterations(root, task, signal)
      : [await compare(root, { path: task.path, sha256: task.source.sha256 }, task.mode, signal)].flatMap(
          (it) => it ?? [],
        );
  if (altered?.length === 0) return undefined;
  const what =
    altered?.map(({ path }) => path).join(", ") ?? `into ${"directory" in task ? task.directory : task.path}`;
  return altered?.every(({ contentIsRight }) => contentIsRight)
    ? { summary: `set the mode and owner of ${what}`, inert: true }
    : { summary: `install ${what} from ${origin(task.source)}` };
}

function origin({ urls, sha256 }: AssetSource): string {
  return shownUrl(urls[0] ?? sha256);
}

function describeWanted({ enabled, running }: { enabled?: boolean; running?: boolean }): string {
  const words = [
    enabled === undefined ? "" : enabled ? "enabled" : "disabled",
    running === undefined ? "" : running ? "running" : "stopped",
  ];
  return words.filter(Boolean).join(" and ") || "restarted if its inputs changed";
}
