import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import { mkdir, stat, symlink } from "node:fs/promises";
import { dirname } from "node:path";
import { discardStaged, entryAt, errorCode, MiB, unlessMissing, writeFileAtomic } from "@nodeboot/daemon";
import type { DirectoryTask, FileTask, SymlinkTask } from "@nodeboot/plan/core";
import { contentId, keepOriginal, originalOf } from "../../state/originals.ts";
import { hasAttributes } from "../../state/written-file.ts";
import type { Root } from "../../system/root.ts";
import { describeFileChange } from "../file-diff.ts";
import { inTheWay, locateFile } from "../locate-file.ts";
import { compareMeaning } from "../meaning.ts";
import type { Change, CheckContext, FileContext, Outcome } from "./handler.ts";

/** What is wrong with the file. Only `content` calls for a restart of the programs that read it. */
export async function fileFault(root: Root, task: FileTask): Promise<"content" | "form" | "attributes" | undefined> {
  const { located, stats } = await locateFile(root, task.path);
  if (!stats) return "content";
  if (task.ifAbsent) return undefined;
  if (!stats.isFile() || stats.size > Buffer.byteLength(task.content) + MiB) return "content";
  const [present, wanted] = [readFileSync(located), Buffer.from(task.content)];
  if (present.equals(wanted)) return hasAttributes(stats, task) ? undefined : "attributes";
  const isText = isUtf8(present) && isUtf8(wanted);
  return isText && compareMeaning(task.path, String(present), String(wanted)) !== "meaning" ? "form" : "content";
}

/** A package or a volume can bring a file after the run has begun. */
async function keepLateOriginal({ path, keepsOtherThan }: FileTask, { root, signal }: FileContext): Promise<void> {
  if (!keepsOtherThan) return;
  const present = await contentId(await root.locateEntry(path), signal);
  if (present === undefined || keepsOtherThan.includes(present)) return;
  if (!(await contentId(await originalOf(root, { path }), signal))) await keepOriginal(root, path);
}

export async function checkFile(task: FileTask, context: CheckContext): Promise<Change | undefined> {
  const fault = await fileFault(context.root, task);
  return fault && { ...(await describeFileChange(context.root, task, context)), inert: fault !== "content" };
}

export async function applyFile(task: FileTask, context: FileContext): Promise<Outcome> {
  const { root, log, beforeChange } = context;
  const located = await root.locateEntry(task.path);
  const fault = await fileFault(root, task);
  if (!fault) {
    await discardStaged(located);
    return "unchanged";
  }
  if (fault !== "attributes") await keepLateOriginal(task, context);
  if (fault === "content") await beforeChange();
  await makeDirectory(dirname(located), 0o755, dirname(task.path));
  const replaces = fault !== "attributes" && entryAt(located) !== undefined;
  await writeFileAtomic(located, task.content, task);
  if (replaces) log.info(`replaced the content of ${task.path}`);
  return "changed";
}

export async function checkDirectory({ path }: DirectoryTask, { root }: CheckContext): Promise<Change | undefined> {
  return (await root.exists(path)) ? undefined : { summary: `create directory ${path}` };
}

export async function applyDirectory(task: DirectoryTask, { root }: FileContext): Promise<Outcome> {
  const located = await root.locate(task.path);
  if ((await unlessMissing(stat(located)))?.isDirectory()) return "unchanged";
  await makeDirectory(dirname(located), 0o755, dirname(task.path));
  await makeDirectory(located, task.mode, task.path);
  return "changed";
}

async function isTaken(root: Root, path: string): Promise<boolean> {
  return entryAt(await root.locateEntry(path)) !== undefined;
}

export async function checkSymlink({ path, target }: SymlinkTask, { root }: CheckContext): Promise<Change | undefined> {
  return (await isTaken(root, path)) ? undefined : { summary: `link ${path} to ${target}` };
}

export async function applySymlink(
  { path, target }: SymlinkTask,
  { root, beforeChange }: FileContext,
): Promise<Outcome> {
  if (await isTaken(root, path)) return "unchanged";
  const located = await root.locateEntry(path);
  await beforeChange();
  await makeDirectory(dirname(located), 0o755, dirname(path));
  await symlink(target, located);
  return "changed";
}

async function makeDirectory(located: string, mode: number, shown: string): Promise<void> {
  if (entryAt(located)?.isDirectory()) return;
  try {
    await mkdir(located, { recursive: true, mode });
  } catch (error) {
    throw /^(EEXIST|ENOTDIR)$/.test(errorCode(error) ?? "") ? inTheWay(shown, "directory") : error;
  }
}
