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

export async function appendHashed(content: AsyncIterable<Buffer>, file: FileHandle, hash: Hash): Promise<void> {
  for await (const chunk of content) {
    hash.update(chunk);
    await file.appendFile(chunk);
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
