import { readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { create } from "tar";

/** Packs `cwd/top` so that the bytes depend on the names and contents alone. */
export async function writeArchive(file: string, cwd: string, top: string): Promise<void> {
  const paths: string[] = [];
  for (const name of (await readdir(join(cwd, top), { recursive: true })).sort())
    if ((await stat(join(cwd, top, name))).isFile()) paths.push(join(top, name));
  const archive = create(
    {
      cwd,
      gzip: true,
      portable: true,
      mtime: new Date("2026-01-01T00:00:00Z"),
      jobs: 1,
      // A checkout's modes follow its umask.
      onWriteEntry: ({ stat }) =>
        void (stat && (stat.mode = (stat.mode & ~0o777) | (stat.mode & 0o100 ? 0o755 : 0o644))),
    },
    paths,
  );
  await writeFile(file, archive);
}
