import { createHash, type Hash } from "node:crypto";
import { type FileHandle, open } from "node:fs/promises";
import { MiB, unlessMissing } from "@nodeboot/daemon";

/** Reads all of `file` into `hash` through one buffer, and returns its size. */
export async function feedHash(hash: Hash, file: FileHandle, signal: AbortSignal): Promise<number> {
  const buffer = Buffer.allocUnsafe(MiB);
  for (let position = 0; ;) {
    signal.throwIfAborted();
    const { bytesRead } = await file.read({ buffer, position });
    if (bytesRead === 0) return position;
    hash.update(buffer.subarray(0, bytesRead));
    position += bytesRead;
  }
}

/** Appends `content` to the file and the hash. What arrived before a failure is written too, for a resume. */
export async function appendHashed(content: AsyncIterable<Buffer>, file: FileHandle, hash: Hash): Promise<void> {
  // Each write is a trip to another thread, which costs more than a network-sized chunk does to copy.
  const batch = Buffer.allocUnsafe(MiB);
  let filled = 0;
  const write = (bytes: Buffer): Promise<void> => (hash.update(bytes), file.appendFile(bytes));
  const flush = (): Promise<void> => {
    const bytes = batch.subarray(0, filled);
    filled = 0;
    return write(bytes);
  };
  try {
    for await (const chunk of content) {
      const isLarge = chunk.length > batch.length / 2;
      if (filled > 0 && (isLarge || filled + chunk.length > batch.length)) await flush();
      if (isLarge) await write(chunk);
      else filled += chunk.copy(batch, filled);
    }
  } finally {
    await flush();
  }
}

/** The hex SHA-256 of a file, or undefined when there is no such file. */
export async function hashFile(path: string, signal: AbortSignal): Promise<string | undefined> {
  const file = await unlessMissing(open(path, "r"));
  if (!file) return undefined;
  try {
    const hash = createHash("sha256");
    await feedHash(hash, file, signal);
    return hash.digest("hex");
  } finally {
    await file.close();
  }
}
