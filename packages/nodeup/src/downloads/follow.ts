import { createHash } from "node:crypto";
import { type FileHandle, open } from "node:fs/promises";
import { type Clock, MiB, sleep, unlessMissing } from "@nodeboot/daemon";

const POLL_MS = 20;

export interface Followed {
  /** Anybody could have written these bytes, until `sha256` has vouched for them. */
  readonly content: AsyncIterable<Buffer>;
  /** Of the content that has been read so far. */
  readonly sha256: () => string;
}

/**
 * Reads a download from `partial` while it grows. The download may start again or end in another file, and what was
 * read is then of no use, so the reader hashes it for itself.
 */
export function follow(partial: string, download: Promise<string>, clock: Clock, signal: AbortSignal): Followed {
  const hash = createHash("sha256");
  let finished: string | undefined;
  const finishing = download.then((path) => (finished = path));
  // The caller awaits the download too.
  finishing.catch(() => {});

  async function* read(): AsyncIterable<Buffer> {
    let file: FileHandle | undefined;
    try {
      for (let [position, buffer] = [0, Buffer.allocUnsafe(MiB)]; ;) {
        const whole = finished;
        file ??= await unlessMissing(open(whole ?? partial, "r"));
        const count = (await file?.read({ buffer, position }))?.bytesRead ?? 0;
        if (count > 0) {
          const chunk = buffer.subarray(0, count);
          hash.update(chunk);
          yield chunk;
          [position, buffer] = [position + count, Buffer.allocUnsafe(MiB)];
        } else if (whole) return;
        else await Promise.race([finishing, sleep(clock, POLL_MS, signal)]);
      }
    } finally {
      await file?.close();
    }
  }
  return { content: read(), sha256: () => hash.copy().digest("hex") };
}
