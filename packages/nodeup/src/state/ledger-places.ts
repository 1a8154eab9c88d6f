// A link among a file's directories can change between runs, and its path then leads somewhere else.
import { join, relative } from "node:path";
import { entryAt } from "@nodeboot/daemon";
import type { Root } from "../system/root.ts";
import type { LedgerEntry } from "./ledger.ts";
import { contentId } from "./originals.ts";

/** Records where a wanted file is first written. `old` is the entry that an earlier run made for the same file. */
export function withPlace(root: Root, wanted: LedgerEntry, located: string, old: LedgerEntry | undefined): LedgerEntry {
  const place = old ? (old.place ?? old.path) : join("/", relative(root.directory, located));
  return wanted.hashes && place !== wanted.path ? { ...wanted, place } : wanted;
}

/** If its path now leads to another file, the entry is about the one that was written, and takes that one's path. */
export async function atWrittenFile(root: Root, entry: LedgerEntry, signal: AbortSignal): Promise<LedgerEntry> {
  const { path, place, hashes } = entry;
  if (!place) return entry;
  const [before, now] = [await root.locateEntry(place), await root.locateEntry(path)];
  if (before === now) return entry;
  const present = await contentId(now, signal);
  // Both are missing while the volume that holds the link is not mounted yet.
  const isSameFile = present === undefined ? !entryAt(before) : hashes?.includes(present);
  return isSameFile ? entry : { ...entry, path: place, place: undefined };
}
