import type { Stats } from "node:fs";
import { DaemonError, entryAt } from "@nodeboot/daemon";
import type { Root } from "../system/root.ts";

/** Where a file goes and what is there now. Refuses a place that holds anything but a file or a link. */
export async function locateFile(root: Root, path: string): Promise<{ located: string; stats: Stats | undefined }> {
  const located = await root.locateEntry(path);
  const stats = entryAt(located);
  if (stats && !stats.isFile() && !stats.isSymbolicLink()) throw inTheWay(path, "file");
  return { located, stats };
}

export function inTheWay(path: string, wanted: string): DaemonError {
  return new DaemonError("PATH_OCCUPIED", `${path} must be a ${wanted}, but something else is in its way`, {
    retryable: false,
    hint: "move that away, here and in the image if it came from there, or change the fileAsset's path",
  });
}
