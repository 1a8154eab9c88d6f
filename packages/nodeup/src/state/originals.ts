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

/** Where the original of `path` is, or would be. Every name of one file leads to the same place. */
export async function originalOf(root: Root, path: string): Promise<string> {
  const name = fileNameFor(relative(root.directory, await root.locateEntry(path)));
  return join(await root.locate(ORIGINALS), name);
}

/** Copies what is at `path`, unless it says that we generated it. */
export async function keepOriginal(root: Root, path: string): Promise<void> {
  const [located, original] = [await root.locateEntry(path), await originalOf(root, path)];
  const stats = entryAt(located);
  if (!stats?.isFile() && !stats?.isSymbolicLink()) return;
  if (stats.isFile() && stats.size < MiB && (await readFile(located)).subarray(0, 200).includes(GENERATED)) return;
  await mkdir(dirname(dirname(original)), { recursive: true, mode: 0o755 });
  await mkdir(dirname(original), { recursive: true, mode: 0o700 });
  await copyEntry(located, original);
}

/** Takes the original of `path` out of nodeup's care. Returns where it is on the machine, if there is one. */
export async function keepForOperator(root: Root, path: string): Promise<string | undefined> {
  const original = await originalOf(root, path);
  await unlessMissing(rename(original, original + LEFT));
  return entryAt(original + LEFT) && `${ORIGINALS}/${basename(original)}${LEFT}`;
}

export async function discardOriginalsExcept(root: Root, paths: readonly string[]): Promise<void> {
  const directory = await root.locate(ORIGINALS);
  const names = (await unlessMissing(readdir(directory))) ?? [];
  const unwanted = new Set(names.filter((name) => !name.endsWith(LEFT)).map((name) => join(directory, name)));
  for (const path of unwanted.size > 0 ? paths : []) unwanted.delete(await originalOf(root, path));
  for (const original of unwanted) await rm(original, { force: true });
}

/** Atomically, with its mode and owner. A link stays a link. */
export async function copyEntry(from: string, to: string): Promise<void> {
  const stats = await lstat(from);
  if (stats.isSymbolicLink()) {
    await discardStaged(to);
    await symlink(await readlink(from), stagingPath(to));
  } else {
    const attributes = { mode: stats.mode & 0o7777, owner: stats };
    await stageFile(to, attributes, (_, staged) => copyFile(from, staged, constants.COPYFILE_FICLONE));
  }
  await commitStaged(to);
}
