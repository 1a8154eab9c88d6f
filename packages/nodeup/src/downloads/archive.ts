import { Readable, Writable } from "node:stream";
import { createGunzip } from "node:zlib";
import { DaemonError, errorMessage, GiB, MiB, release, tooLarge, untilAborted, withScope } from "@nodeboot/daemon";
import type { ReadEntry } from "tar";

const UNPACKED_LIMIT = 4 * GiB;
const MEMBER_LIMIT = 10_000;
/** Buffers that let one thread inflate while another writes. */
const INFLATE_AHEAD = { chunkSize: MiB / 2, highWaterMark: MiB };

/** Returns undefined to pass a member over. Otherwise it must read the content to its end. */
export type MemberVisitor = (name: string, content: AsyncIterable<Buffer>) => Promise<void> | undefined;

/** Visits the regular files of a gzipped tar archive. Links and devices are never offered. It frees each chunk. */
export async function readArchive(
  archive: AsyncIterable<Buffer>,
  what: string,
  visit: MemberVisitor,
  parent: AbortSignal,
): Promise<void> {
  // Loaded late, since a baked join and a reboot unpack nothing.
  const { Parser } = await import("tar");
  const visits: Promise<void>[] = [];
  let current: ReadEntry | undefined;
  const source = Readable.from(archive, { objectMode: false });
  // The parser could inflate too, but only on the main thread, where it would hold up every download.
  const inflated = createGunzip(INFLATE_AHEAD);
  try {
    await withScope(parent, async (signal, abort) => {
      let [members, bytes] = [0, 0];
      const onReadEntry = (entry: ReadEntry): void => {
        const name = entry.path.replace(/^(\.\/)+/, "");
        bytes += entry.size;
        members += 1;
        if (bytes > UNPACKED_LIMIT) abort(tooLarge(`the content of ${what}`, UNPACKED_LIMIT));
        if (members > MEMBER_LIMIT) abort(unusable(what, `it has more than ${MEMBER_LIMIT} members`));
        if (name.startsWith("/") || name.split("/").includes(".."))
          abort(unusable(what, `member "${name}" leaves its directory`));
        if (signal.aborted) return;
        const isFile = /^(Old|Contiguous)?File$/.test(entry.type);
        if (isFile) current = entry;
        const visiting = isFile ? visit(name, contentOf(entry, signal)) : undefined;
        if (visiting) visits.push(visiting.catch(abort));
        else entry.resume();
      };
      const parser = new Parser({ strict: true, onReadEntry });
      const damaged = (error: unknown): void => abort(unusable(what, errorMessage(error)));
      parser.on("error", damaged);
      source.on("error", abort).pipe(freeingInto(inflated));
      inflated.on("error", damaged).pipe(parser);
      await untilAborted(new Promise((resolve) => parser.on("end", resolve)), signal);
      await Promise.all(visits);
      signal.throwIfAborted();
    });
  } finally {
    source.destroy();
    inflated.destroy();
    // Ends a visitor that is still waiting for content, so that it can clean up before we return.
    if (current && !current.emittedEnd) current.destroy();
    await Promise.all(visits);
  }
}

/** A chunk waits long enough for V8 to move it to the old generation, where it would stay for the whole join. */
function freeingInto(target: Writable): Writable {
  return new Writable({
    write: (chunk: Buffer, _, done) => target.write(chunk, () => (release(chunk), done())),
    final: (done) => (target.end(), done()),
  });
}

/** An entry that is destroyed while nobody waits for its next chunk would never end. */
async function* contentOf(entry: ReadEntry, signal: AbortSignal): AsyncIterable<Buffer> {
  signal.throwIfAborted();
  for await (const chunk of entry) {
    yield chunk;
    signal.throwIfAborted();
  }
}

/** The archive matched its hash, so another download would be the same. */
export function unusable(what: string, reason: string): DaemonError {
  return new DaemonError("ARCHIVE_INVALID", `cannot use ${what}: ${reason}`, {
    retryable: false,
    hint: "check the asset's URL and hash in the cluster spec",
  });
}
