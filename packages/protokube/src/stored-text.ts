import { createReadStream } from "node:fs";
import { MiB, readLimited, unlessMissing, writeFileAtomic } from "@nodeboot/daemon";
import type { StoredText } from "./effects.ts";

export function textFile(path: string): StoredText {
  return {
    path,
    async read() {
      const bytes = await unlessMissing(readLimited(createReadStream(path), MiB, path));
      return bytes && new TextDecoder().decode(bytes);
    },
    write: (text) => writeFileAtomic(path, text, { mode: 0o644 }),
  };
}
