import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { MiB, redact } from "@nodeboot/daemon";
import { structuredPatch } from "diff";
import type { FileTask } from "../plan/task.ts";
import { examine } from "./handlers/files.ts";
import type { Root } from "./root.ts";

const SIZE_SHOWN = MiB;
const EDITS_SHOWN = 2000;
// A file that is not secret as a whole can still hold a password, in what we write or in what is there now.
const SECRET_VALUE =
  /((?:password|passwd|secret|token|credentials?|authorization|\bauth|[_-]key(?:[_-]data|_id)?)["']?\s*[=:]\s*)(?=\S)(?!["']?\/|true\b|false\b).*/i;

type Wanted = Pick<FileTask, "path" | "content" | "secret" | "fromUser"> & Partial<Pick<FileTask, "mode">>;

/** How a file would change: one line, and a unified diff with secrets masked. */
export async function describeFileChange(
  root: Root,
  { path, content, mode, secret, fromUser }: Wanted,
): Promise<{ summary: string; diff?: string }> {
  const { located, stats } = await examine(root, path);
  const octal = (bits: number): string => (bits & 0o7777).toString(8).padStart(4, "0");
  const modes = [stats?.mode, mode].flatMap((bits) => (bits === undefined ? [] : octal(bits)));
  const summary = `${stats ? "change" : "create"} ${path} (mode ${[...new Set(modes)].join(" -> ")})`;

  const after = Buffer.from(content);
  if (Math.max(after.length, stats?.size ?? 0) > SIZE_SHOWN) return { summary, diff: "(too large to show)" };
  const before = (stats?.isFile() ? await readFile(located) : stats && (await root.read(path))) ?? Buffer.alloc(0);
  if (before.equals(after)) return { summary };
  // What only root may read now is as secret as what only root may read afterwards.
  if (secret || fromUser || (stats && !(stats.mode & 0o004))) return { summary, diff: "(secret content, masked)" };
  if (!isUtf8(before) || !isUtf8(after)) return { summary, diff: "(binary content)" };
  const patch = structuredPatch(path, path, String(before), String(after), "", "", {
    context: 3,
    maxEditLength: EDITS_SHOWN,
  });
  if (!patch) return { summary, diff: "(too many changes to show)" };
  const lines = patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines.map((line) => line.replace(SECRET_VALUE, "$1[masked]").replace(/(?!\t)\p{Cc}/gu, "?")),
  ]);
  return { summary, diff: redact(lines.join("\n")) };
}
