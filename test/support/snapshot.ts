import { createHash } from "node:crypto";
import { lstatSync, readFileSync } from "node:fs";
import type { StoreNode, Worker } from "@nodeboot/sandbox";

/** Every file of a worker outside /run, with all that a rewrite would change. */
export function snapshot(worker: Worker | StoreNode) {
  return Object.fromEntries(
    worker
      .files()
      .filter((path) => !path.startsWith("/run/nodeup/"))
      .map((path) => {
        const stats = lstatSync(worker.path(path));
        const hash =
          stats.isFile() &&
          createHash("sha256")
            .update(readFileSync(worker.path(path)))
            .digest("hex");
        return [path, { hash, mode: stats.mode, inode: stats.ino, mtime: stats.mtimeMs }];
      }),
  );
}
