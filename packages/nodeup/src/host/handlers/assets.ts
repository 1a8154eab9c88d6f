import { createHash } from "node:crypto";
import { constants, copyFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { commitStaged, discardStaged, stageFile } from "@nodeboot/daemon";
import { readArchive, unusable } from "../../assets/archive.ts";
import { shownUrl } from "../../assets/download.ts";
import { appendHashed, hashFile } from "../../assets/hash-file.ts";
import { confirmInstalled, writeReceipt } from "../../assets/receipts.ts";
import type { ArchiveTask, AssetTask } from "../../plan/task.ts";
import type { Root } from "../root.ts";
import { examine, hasAttributes } from "./files.ts";
import type { FileContext, Outcome } from "./handler.ts";

export async function holds(
  root: Root,
  path: string,
  sha256: string,
  mode: number,
  signal: AbortSignal,
): Promise<boolean> {
  const { located, stats } = await examine(root, path);
  return stats !== undefined && hasAttributes(stats, { mode }) && (await hashFile(located, signal)) === sha256;
}

export async function applyAsset(
  task: AssetTask,
  { root, cache, signal, beforeChange }: FileContext,
): Promise<Outcome> {
  const { path, mode, source } = task;
  if (await confirmInstalled(root, task, signal)) return "unchanged";
  const present = await holds(root, path, source.sha256, mode, signal);
  if (!present) {
    const cached = await cache.fetch(source, signal);
    const located = await root.locateEntry(path);
    await beforeChange();
    // A copy and not a link, which would keep the cache's SELinux label.
    await stageFile(located, { mode }, (_, staged) => copyFile(cached, staged, constants.COPYFILE_FICLONE));
    await commitStaged(located);
  }
  await writeReceipt(root, task, [{ path, sha256: source.sha256 }]);
  return present ? "unchanged" : "changed";
}

/** Stages every member before it installs any, so that a bad archive leaves the old set whole. */
export async function applyArchive(task: ArchiveTask, context: FileContext): Promise<Outcome> {
  const { root, cache, signal } = context;
  if (await confirmInstalled(root, task, signal)) return "unchanged";
  const what = shownUrl(task.source.urls[0] ?? task.source.sha256);
  const wanted = new RegExp(task.members);
  const staged = new Map<string, { path: string; located: string; sha256: string }>();
  const names = new Set<string>();

  const stage = async (name: string, content: AsyncIterable<Buffer>): Promise<void> => {
    if (names.has(name)) throw unusable(what, `it holds two members named ${name}`);
    names.add(name);
    const path = join(task.directory, name);
    const { located } = await examine(root, path);
    const hash = createHash("sha256");
    await stageFile(located, task, (file) => appendHashed(content, file, hash));
    staged.set(name, { path, located, sha256: hash.digest("hex") });
  };

  let outcome: Outcome = "unchanged";
  try {
    const archive = await cache.fetch(task.source, signal);
    await readArchive(
      archive,
      what,
      (name, content) => (wanted.test(name) ? stage(basename(name), content) : undefined),
      signal,
    );
    const missing = task.required.filter((name) => !staged.has(name));
    if (missing.length > 0 || staged.size === 0)
      throw unusable(what, `it does not hold ${missing.join(", ") || task.members}`);

    for (const { path, located, sha256 } of staged.values()) {
      if (await holds(root, path, sha256, task.mode, signal)) continue;
      await context.beforeChange();
      await commitStaged(located);
      outcome = "changed";
    }
  } finally {
    for (const { located } of staged.values()) await discardStaged(located);
  }
  // Last, because no later run looks for staged members once there is a receipt.
  await writeReceipt(root, task, [...staged.values()]);
  return outcome;
}
