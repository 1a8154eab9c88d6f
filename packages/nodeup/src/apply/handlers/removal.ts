import { lstat, rm, rmdir } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { discardStaged, entryAt, errorCode, flushPath, unlessMissing } from "@nodeboot/daemon";
import { pinPath, type RemovalTask } from "@nodeboot/plan";
import { contentId, copyEntry, keepForOperator, originalOf } from "../../state/originals.ts";
import type { Root } from "../../system/root.ts";
import { versionSetAside } from "../packaged-files.ts";
import type { Change, CheckContext, FileContext, Outcome } from "./handler.ts";

/** containerd takes a registry's empty directory for its settings, and so passes over `_default`. */
const MADE_FOR_ITS_FILE = /\/certs\.d\/[^/]+$/;

type RemovalStep = { readonly summary: string } & (
  | { readonly action: "remove" | "leave" }
  | { readonly action: "restore"; readonly from: string; readonly model: string }
);

/** What is still to be done about a file that the config no longer holds. It only reads. */
async function removalStep(
  { path, place, hashes, belongsToSystem }: RemovalTask,
  root: Root,
  signal: AbortSignal,
): Promise<RemovalStep | undefined> {
  const [located, kept] = [await root.locateEntry(path), await originalOf(root, { path, place })];
  const copy = versionSetAside(located, kept) ?? kept;
  // dpkg gives the version that it sets aside the mode and owner of our file.
  const model = entryAt(kept)?.isFile() ? kept : copy;
  const [present, original] = [await contentId(located, signal), await contentId(copy, signal)];
  if (present === undefined && !original) return undefined;
  if (present === original && (await lstat(located)).mode === (await lstat(model)).mode) return undefined;
  const dropped = `${path}, which the config no longer holds`;
  if (present === undefined)
    return { action: "leave", summary: `put nothing back at ${dropped}: something else has deleted it` };
  if (present !== original && hashes && !hashes.includes(present))
    return { action: "leave", summary: `leave ${dropped}: something else has changed it since nodeup wrote it` };
  const version = copy === kept ? "original" : "package's version";
  if (original) return { action: "restore", from: copy, model, summary: `put back the ${version} of ${dropped}` };
  if (!belongsToSystem) return { action: "remove", summary: `remove ${dropped}` };
  const summary = `leave ${dropped}: the system needs a file there, and there is no copy of its own`;
  return { action: "leave", summary };
}

export async function applyRemoval(task: RemovalTask, context: FileContext): Promise<Outcome> {
  const { root, log, signal, beforeChange } = context;
  const step = await removalStep(task, root, signal);
  const located = await root.locateEntry(task.path);
  await unlessMissing(discardStaged(located));
  if (step?.action === "leave") {
    const original = await keepForOperator(root, task);
    const kept = original ? `; the file that it once replaced is kept as ${original}` : "";
    const hint = `nodeup no longer looks after that path, so put there what you want${kept}`;
    log.warn({ code: "FILE_LEFT", message: step.summary, hint });
    return "unchanged";
  }
  if (step) {
    await beforeChange();
    if (step.action === "restore") await copyEntry(step.from, located, step.model);
    else await rm(located).then(() => flushPath(dirname(located)));
    log.info(step.summary);
  }
  // A leftover UUID drop-in would make the volume seem to have two mount points once it is given another path.
  if (task.path.endsWith(".mount")) await rm(await root.locateEntry(pinPath(basename(task.path))), { force: true });
  if (MADE_FOR_ITS_FILE.test(dirname(located))) await removeIfEmpty(dirname(located));
  return step ? "changed" : "unchanged";
}

async function removeIfEmpty(directory: string): Promise<void> {
  try {
    await unlessMissing(rmdir(directory));
  } catch (error) {
    if (errorCode(error) !== "ENOTEMPTY") throw error;
  }
}

export async function checkRemoval(task: RemovalTask, { root, signal }: CheckContext): Promise<Change | undefined> {
  const step = await removalStep(task, root, signal);
  return step && { summary: step.summary, inert: step.action === "leave" };
}
