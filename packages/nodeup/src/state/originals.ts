import { createHash } from "node:crypto";
import { constants, copyFile, lstat, mkdir, readdir, readFile, readlink, rename, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { commitStaged, discardStaged, entryAt, MiB, stageFile, stagingPath, unlessMissing } from "@nodeboot/daemon";
import { GENERATED } from "@nodeboot/plan/core";
import { hashFile } from "../downloads/hash-file.ts";
import type { Root } from "../system/root.ts";
import { fileNameFor } from "./markers.ts";
import { STORED } from "./stored-files.ts";

/** A copy of each file or link that was there before we first wrote its path. */
const ORIGINALS = STORED.originals;
/** Ends the name of a copy that could not be put back. Only the operator removes it. */
const LEFT = ".left";

export function hashOf(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

/** Equal for two entries with the same content: a file's hash, or a link's target. Undefined when nothing is there. */
export async function contentId(located: string, signal: AbortSignal): Promise<string | undefined> {
  const stats = entryAt(located);
  if (!stats) return undefined;
  if (stats.isSymbolicLink()) return `link to ${await readlink(located)}`;
  return stats.isFile() ? hashFile(located, signal) : "not a file";
}

/** A file of ours. It has a `place` if a link led its path elsewhere when it was first written. */
interface Written {
  readonly path: string;
  readonly place?: string | undefined;
}

/**
 * Where the original of a file is, or would be. It is named after the place that it was copied from, so that every name
 * of one file leads to it, even after its directory has been moved.
 */
export async function originalOf(root: Root, { path, place = path }: Written): Promise<string> {
  const directory = await root.locate(ORIGINALS);
  const first = join(directory, fileNameFor(relative("/", place)));
  return entryAt(first) ? first : join(directory, fileNameFor(relative(root.directory, await root.locateEntry(path))));
}

/** Copies what is at `path`, unless it says that we generated it. */
export async function keepOriginal(root: Root, path: string): Promise<void> {
  const [located, original] = [await root.locateEntry(path), await originalOf(root, { path })];
  const stats = entryAt(located);
  if (!stats?.isFile() && !stats?.isSymbolicLink()) return;
  if (stats.isFile() && stats.size < MiB && (await readFile(located)).subarray(0, 200).includes(GENERATED)) return;
  await mkdir(dirname(dirname(original)), { recursive: true, mode: 0o755 });
  await mkdir(dirname(original), { recursive: true, mode: 0o700 });
  await copyEntry(located, original);
}

/** Takes the original of a file out of nodeup's care. Returns where it is on the machine, if there is one. */
export async function keepForOperator(root: Root, file: Written): Promise<string | undefined> {
  const original = await originalOf(root, file);
  if (!entryAt(original)) return undefined;
  let left = original + LEFT;
  for (let number = 2; entryAt(left); number++) left = `${original}.${number}${LEFT}`;
  await rename(original, left);
  return `${ORIGINALS}/${basename(left)}`;
}

export async function discardOriginalsExcept(root: Root, files: readonly Written[]): Promise<void> {
  const directory = await root.locate(ORIGINALS);
  const names = (await unlessMissing(readdir(directory))) ?? [];
  const unwanted = new Set(names.filter((name) => !name.endsWith(LEFT)).map((name) => join(directory, name)));
  for (const file of unwanted.size > 0 ? files : []) unwanted.delete(await originalOf(root, file));
  for (const original of unwanted) await rm(original, { force: true });
}

/** Atomically, with its own mode and owner, or those of `model`. A link stays a link. */
export async function copyEntry(from: string, to: string, model = from): Promise<void> {
  if ((await lstat(from)).isSymbolicLink()) {
    await discardStaged(to);
    await symlink(await readlink(from), stagingPath(to));
  } else {
    const stats = await lstat(model);
    const attributes = { mode: stats.mode & 0o7777, owner: stats };
    await stageFile(to, attributes, (_, staged) => copyFile(from, staged, constants.COPYFILE_FICLONE));
  }
  await commitStaged(to);
}
