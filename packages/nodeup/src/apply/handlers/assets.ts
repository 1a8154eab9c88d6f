import { createHash } from "node:crypto";
import { chmod, chown, constants, copyFile, link, mkdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { commitStaged, discardStaged, entryAt, flushPath, stageFile, stagingPath } from "@nodeboot/daemon";
import type { ArchiveTask, AssetSource, AssetTask, DownloadTask } from "@nodeboot/plan/core";
import { type MemberVisitor, readArchive, unusable } from "../../downloads/archive.ts";
import { appendHashed, hashFile } from "../../downloads/hash-file.ts";
import { shownUrl } from "../../downloads/request.ts";
import { hasAttributes } from "../../state/written-file.ts";
import type { Root } from "../../system/root.ts";
import { locateFile } from "../locate-file.ts";
import {
  type Alteration,
  alterations,
  alterationsForRun,
  type InstalledFile,
  isOverridden,
  writeReceipt,
} from "../receipts.ts";
import type { Change, CheckContext, FileContext, Outcome } from "./handler.ts";

/** Nobody can run a staged file. */
const STAGED = { mode: 0o600, flush: false };

/** How the file at `path` differs from the one wanted, if it does. */
export async function compare(
  root: Root,
  { path, sha256 }: InstalledFile,
  mode: number,
  signal: AbortSignal,
): Promise<Alteration | undefined> {
  const { located, stats } = await locateFile(root, path);
  const contentIsRight = stats?.isFile() === true && (await hashFile(located, signal)) === sha256;
  return contentIsRight && hasAttributes(stats, { mode }) ? undefined : { path, contentIsRight };
}

/** Fixes modes and owners, which needs no download and no restart. Undefined when more than that is wrong. */
async function fixInPlace(
  altered: readonly Alteration[] | undefined,
  mode: number,
  root: Root,
): Promise<Outcome | undefined> {
  if (!altered?.every(({ contentIsRight }) => contentIsRight)) return undefined;
  for (const { path } of altered) {
    const located = await root.locateEntry(path);
    await chown(located, process.geteuid?.() ?? -1, -1);
    await chmod(located, mode);
  }
  return altered.length > 0 ? "changed" : "unchanged";
}

export async function applyAsset(task: AssetTask, context: FileContext): Promise<Outcome> {
  const { root, cache, log, signal, beforeChange } = context;
  const { path, mode, source } = task;
  const fixed = await fixInPlace(await alterationsForRun(task, context), mode, root);
  if (fixed) return fixed;
  const installed = { path, sha256: source.sha256 };
  const altered = await compare(root, installed, mode, signal);
  if (!altered || (await fixInPlace([altered], mode, root))) {
    await install([], [installed], task, context);
    return altered ? "changed" : "unchanged";
  }
  const cached = await cache.fetch(source, signal);
  const located = await root.locateEntry(path);
  await beforeChange();
  const replaces = entryAt(located) !== undefined;
  // A link would keep the cache's SELinux label.
  const mayLink = !(await root.exists("/etc/selinux/config")) && !(await root.exists("/sys/fs/selinux/enforce"));
  if (!mayLink || !(await stageLink(cached, located)))
    await stageFile(located, STAGED, (_, staged) => copyFile(cached, staged, constants.COPYFILE_FICLONE));
  try {
    await install([located], [installed], task, context);
  } finally {
    await discardStaged(located);
  }
  if (replaces) log.info(`replaced the content of ${path}`);
  return "changed";
}

/** Puts staged files, whose content has been verified, in their places, and writes the receipt. */
async function install(
  places: readonly string[],
  receipt: readonly InstalledFile[],
  task: AssetTask | ArchiveTask,
  { root, lateFlush }: FileContext,
): Promise<void> {
  // A file that takes the place of another is flushed first, or a power cut would lose both.
  const mayWait = lateFlush?.isOpen === true && !places.some((place) => entryAt(place));
  for (const place of places) await chmod(stagingPath(place), task.mode);
  if (!mayWait) await Promise.all(places.map((place) => flushPath(stagingPath(place))));
  for (const place of places) await commitStaged(place, !mayWait);
  const finish = (): Promise<void> => writeReceipt(root, task, receipt);
  if (!mayWait) return finish();
  lateFlush.add(places, finish);
  if (!lateFlush.isOpen) await lateFlush.flush();
}

/** Hard-links the cached file to save a copy. False if it is on another file system, or is linked already. */
async function stageLink(cached: string, located: string): Promise<boolean> {
  if (entryAt(cached)?.nlink !== 1) return false;
  await mkdir(dirname(located), { recursive: true, mode: 0o755 });
  await discardStaged(located);
  return link(cached, stagingPath(located)).then(
    () => true,
    () => false,
  );
}

/** Stages every member before it installs any, so that a bad archive leaves the old set whole. */
export async function applyArchive(task: ArchiveTask, context: FileContext): Promise<Outcome> {
  const { root, cache, log, signal } = context;
  const damaged = await alterationsForRun(task, context);
  const fixed = await fixInPlace(damaged, task.mode, root);
  if (fixed) return fixed;
  const what = origin(task.source);
  const wanted = new RegExp(task.members);
  const staged = new Map<string, { path: string; located: string; sha256: string }>();
  // These are in the receipt all the same, so that one comes back once its fileAsset has gone.
  const overridden: InstalledFile[] = [];
  const names = new Set<string>();

  const stage = async (name: string, content: AsyncIterable<Buffer>): Promise<void> => {
    if (names.has(name)) throw unusable(what, `it holds two members named ${name}`);
    names.add(name);
    const path = join(task.directory, name);
    const hash = createHash("sha256");
    const mayBeReplaced = task.replaceable && damaged?.every((file) => file.path !== path);
    if (isOverridden(task, path) || mayBeReplaced) {
      for await (const chunk of content) hash.update(chunk);
      overridden.push({ path, sha256: hash.digest("hex"), isLeft: true });
      return;
    }
    const { located } = await locateFile(root, path);
    await stageFile(located, STAGED, (file) => appendHashed(content, file, hash));
    staged.set(name, { path, located, sha256: hash.digest("hex") });
  };

  const discard = async (): Promise<void> => {
    for (const { located } of staged.values()) await discardStaged(located);
  };
  const visit: MemberVisitor = (name, content) => (wanted.test(name) ? stage(basename(name), content) : undefined);
  const unpack = async (archive: AsyncIterable<Buffer>): Promise<void> => {
    await discard();
    for (const collection of [staged, names]) collection.clear();
    overridden.length = 0;
    await readArchive(archive, what, visit, signal);
  };

  try {
    await cache.readWhileFetching(task.source, unpack, signal);
    const missing = task.required.filter((name) => !names.has(name));
    if (missing.length > 0 || names.size === 0)
      throw unusable(what, `it does not hold ${missing.join(", ") || task.members}`);

    const places: string[] = [];
    const replaced: string[] = [];
    for (const { path, located, sha256 } of staged.values()) {
      const altered = await compare(root, { path, sha256 }, task.mode, signal);
      if (altered && !altered.contentIsRight) {
        await context.beforeChange();
        if (entryAt(located)) replaced.push(path);
      }
      if (altered) places.push(located);
      // Before the receipt, because no later run looks for staged members once there is one.
      else await discardStaged(located);
    }
    await install(places, [...staged.values(), ...overridden], task, context);
    for (const path of replaced) log.info(`replaced the content of ${path}`);
    return places.length > 0 ? "changed" : "unchanged";
  } finally {
    await discard();
  }
}

export async function checkDownload(
  task: AssetTask | ArchiveTask,
  { root, signal }: CheckContext,
): Promise<Change | undefined> {
  const altered =
    task.kind === "archive"
      ? await alterations(root, task, signal)
      : [await compare(root, { path: task.path, sha256: task.source.sha256 }, task.mode, signal)].filter((it) => !!it);
  if (altered?.length === 0) return undefined;
  // It throws where the run would.
  for (const { path } of altered ?? []) await locateFile(root, path);
  const what =
    altered?.map(({ path }) => path).join(", ") ?? `into ${"directory" in task ? task.directory : task.path}`;
  return altered?.every(({ contentIsRight }) => contentIsRight)
    ? { summary: `set the mode and owner of ${what}`, inert: true }
    : { summary: `install ${what} from ${origin(task.source)}` };
}

export function origin({ urls, sha256 }: AssetSource): string {
  return shownUrl(urls[0] ?? sha256);
}

export async function applyDownload({ source }: DownloadTask, { cache, signal }: FileContext): Promise<Outcome> {
  return (await cache.holds(source, signal)) ? "unchanged" : cache.fetch(source, signal).then(() => "changed");
}
