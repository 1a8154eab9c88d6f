import { lstat, readFile } from "node:fs/promises";
import { discardStaged, parseJson, unlessMissing, writeFileAtomic } from "@nodeboot/daemon";
import * as z from "zod/mini";
import type { Root } from "../host/root.ts";
import type { ArchiveTask, AssetTask } from "../plan/task.ts";
import { fileNameFor } from "../state/markers.ts";
import { STATE_DIRECTORY } from "../state/paths.ts";
import { hashFile } from "./hash-file.ts";

const Receipt = z.object({
  version: z.literal(1),
  files: z.array(z.object({ path: z.string(), sha256: z.string(), size: z.number(), mtimeMs: z.number() })),
});

export interface InstalledFile {
  readonly path: string;
  readonly sha256: string;
}

function receiptPath(root: Root, task: AssetTask | ArchiveTask): Promise<string> {
  const place = task.kind === "asset" ? task.path : `${task.directory} ${task.members}`;
  return root.locate(
    `${STATE_DIRECTORY}/installed/${fileNameFor(`${task.source.sha256.slice(0, 16)} ${place} ${task.source.sha256}`)}.json`,
  );
}

/** Records what a download became, so that a later run need not download, unpack or even hash it. */
export async function writeReceipt(
  root: Root,
  task: AssetTask | ArchiveTask,
  installed: readonly InstalledFile[],
): Promise<void> {
  const files = [];
  for (const { path, sha256 } of installed) {
    const { size, mtimeMs } = await lstat(await root.locateEntry(path));
    files.push({ path, sha256, size, mtimeMs });
  }
  await writeFileAtomic(await receiptPath(root, task), JSON.stringify({ version: 1, files }), { mode: 0o644 });
}

/** Whether the download is installed and unaltered. Also clears what a kill left of a newer receipt. */
export async function confirmInstalled(
  root: Root,
  task: AssetTask | ArchiveTask,
  signal: AbortSignal,
): Promise<boolean> {
  await discardStaged(await receiptPath(root, task));
  return (await alteredFiles(root, task, signal))?.length === 0;
}

/** The installed files that no longer match, or undefined when there is no record of this download being installed. */
export async function alteredFiles(
  root: Root,
  task: AssetTask | ArchiveTask,
  signal: AbortSignal,
): Promise<string[] | undefined> {
  const text = await unlessMissing(readFile(await receiptPath(root, task), "utf8"));
  const receipt = Receipt.safeParse(parseJson(text)).data;
  if (!receipt) return undefined;
  const altered: string[] = [];
  for (const { path, sha256, size, mtimeMs } of receipt.files) {
    const located = await root.locateEntry(path);
    const stats = await unlessMissing(lstat(located));
    const plausible = stats?.isFile() && stats.size === size && (stats.mode & 0o7777) === task.mode;
    // Copying a disk image can change the time and nothing else.
    if (!plausible || (stats?.mtimeMs !== mtimeMs && (await hashFile(located, signal)) !== sha256)) altered.push(path);
  }
  return altered;
}
