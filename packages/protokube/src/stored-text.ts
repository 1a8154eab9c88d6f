import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import { MiB, readLimited, unlessMissing, writeFileAtomic } from "@nodeboot/daemon";
import type { StoredText } from "./effects.ts";

export function textFile(path: string): StoredText & { remove(): Promise<void> } {
  return {
    path,
    async read() {
      const bytes = await unlessMissing(readLimited(createReadStream(path), MiB, path));
      return bytes && new TextDecoder().decode(bytes);
    },
    write: (text) => writeFileAtomic(path, text, { mode: 0o644 }),
    remove: () => rm(path, { force: true }),
  };
}
