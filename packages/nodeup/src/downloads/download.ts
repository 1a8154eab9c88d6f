import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { pipeline, Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import {
  DaemonError,
  errorCode,
  errorMessage,
  formatDuration,
  GiB,
  MiB,
  oversizeReply,
  TimeoutError,
  withScope,
} from "@nodeboot/daemon";
import { appendHashed, feedHash } from "./hash-file.ts";
import { inParts, type Whole } from "./parts.ts";
import { type DownloadClients, refused, request, shownUrl } from "./request.ts";
import { unpackXz } from "./xz.ts";

export const ASSET_LIMIT = 8 * GiB;
const PARTED_FROM = 8 * MiB;
const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

export type OnProgress = (bytes: number, total: number | undefined) => void;

export interface Transfer extends DownloadClients {
  readonly url: string;
  /** What this already holds is taken as the start of the file. Without one, the bytes are hashed and dropped. */
  readonly path: string | undefined;
  /** Whether to undo a Content-Encoding. */
  readonly decode: boolean;
  /** The longest silence. There is no limit on the total time. */
  readonly stallMs: number;
  /** Whether to unpack the file. Its part is then no place to resume from. */
  readonly xz: boolean | undefined;
  /** Whether a large file may come in parts, over several connections. */
  readonly mayPart: boolean;
  readonly onProgress: OnProgress;
}

interface Progress {
  /** Some of it came in parts. */
  parted: boolean;
  /** The request had a Range. */
  ranged: boolean;
  answered: boolean;
  /** The reply had a Content-Encoding that we can undo. */
  encoded: boolean;
  /** Nothing but the end of the connection marked the end of the reply. */
  mayBeCut: boolean;
  /** How much longer the file is than it was. */
  gained: number;
}

export type Transferred = Readonly<Progress> & ({ readonly sha256: string } | { readonly failure: DaemonError });

/** Makes one request, and hashes the file on the way. Throws only on an abort or a fault of our own disk. */
export async function download(transfer: Transfer, parent: AbortSignal): Promise<Transferred> {
  const { url, path, clock, stallMs } = transfer;
  const progress: Progress = {
    parted: false,
    ranged: false,
    answered: false,
    encoded: false,
    mayBeCut: false,
    gained: 0,
  };
  const file = path === undefined ? undefined : await open(path, "a+", 0o600);
  let cancelStallCheck = (): void => {};
  try {
    let hash = createHash("sha256");
    const held = file && !transfer.xz ? await feedHash(hash, file, parent) : 0;
    progress.ranged = held > 0;
    await withScope(parent, async (signal, abort) => {
      let heardAt = clock.monotonic();
      const checkForStall = (): void => {
        const leftMs = heardAt + stallMs - clock.monotonic();
        if (leftMs > 0) cancelStallCheck = clock.after(leftMs, checkForStall);
        else abort(new TimeoutError());
      };
      checkForStall();
      const reply = await request(url, held > 0 ? `bytes=${held}-` : undefined, transfer, signal);
      const { statusCode, headers } = reply;
      [progress.answered, heardAt] = [true, clock.monotonic()];
      // There is nothing after what we hold. The hash will tell whether that is the whole file.
      if (progress.ranged && statusCode === 416) return;
      if (Math.floor(statusCode / 100) !== 2) throw refused(url, reply);
      const start = statusCode === 206 && headers["content-range"]?.toString().startsWith(`bytes ${held}-`) ? held : 0;
      const total = headers["content-length"] === undefined ? undefined : start + Number(headers["content-length"]);
      if (total !== undefined && total > ASSET_LIMIT) throw oversizeReply(shownUrl(url), ASSET_LIMIT);
      progress.mayBeCut = total === undefined && headers["transfer-encoding"] === undefined;
      // ext4 writes a file out at once if it was truncated, even if it was empty.
      if (start === 0 && (held > 0 || transfer.xz)) {
        await file?.truncate(0);
        hash = createHash("sha256");
      }

      const decoders = decodersFor(headers["content-encoding"]?.toString() ?? "");
      progress.encoded = decoders.length > 0;
      let bytes = start;
      const received = (more: number): void => {
        heardAt = clock.monotonic();
        bytes += more;
        transfer.onProgress(Math.min(bytes, total ?? Infinity), total);
      };
      const ask: Whole["ask"] = (range, signal) => request(reply.url, range, transfer, signal);
      let content =
        transfer.mayPart && total !== undefined && total > PARTED_FROM && !progress.encoded
          ? inParts(reply.body, { start, total, ask, received, switched: () => (progress.parted = true) }, signal)
          : counted(reply.body, received);
      for (const decoder of transfer.decode ? decoders : [])
        content = pipeline(Readable.from(content), decoder(), () => {});
      if (transfer.xz) content = unpackXz(content, shownUrl(url));
      let size = start;
      const limited = counted(content, (more) => {
        size += more;
        if (size > ASSET_LIMIT) throw oversizeReply(shownUrl(url), ASSET_LIMIT);
        if (file && !transfer.xz) progress.gained = size - held;
      });
      await appendHashed(limited, file, hash);
    });
    return { ...progress, sha256: hash.digest("hex") };
  } catch (error) {
    parent.throwIfAborted();
    if (/^(ENOSPC|EDQUOT|EIO|EFBIG|EROFS)$/.test(errorCode(error) ?? "")) throw error;
    return { ...progress, failure: explain(error, transfer, progress) };
  } finally {
    cancelStallCheck();
    await file?.close();
  }
}

/** Codings are listed in the order in which they were applied. */
function decodersFor(contentEncoding: string): (() => Transform)[] {
  const codings = contentEncoding.toLowerCase().split(",").reverse();
  return codings.flatMap((coding) => DECODERS.get(coding.trim()) ?? []);
}

async function* counted(body: AsyncIterable<Buffer>, onBytes: (bytes: number) => void): AsyncIterable<Buffer> {
  for await (const chunk of body) {
    onBytes(chunk.length);
    yield chunk;
  }
}

function explain(error: unknown, { url, stallMs }: Transfer, { answered }: Progress): DaemonError {
  if (error instanceof DaemonError) return error;
  const details = { hint: "check the route, NAT or proxy to that host", cause: error };
  if (error instanceof TimeoutError)
    return new DaemonError("DOWNLOAD_STALLED", `${shownUrl(url)} sent nothing for ${formatDuration(stallMs)}`, details);
  const tookRequest =
    answered ||
    /^(ECONNRESET|EPIPE|UND_ERR_(SOCKET|HEADERS_OVERFLOW|RES_))/.test(errorCode(error) ?? "") ||
    (error instanceof Error && error.name === "HTTPParserError");
  return tookRequest
    ? new DaemonError("DOWNLOAD_BROKEN", `${shownUrl(url)} broke off: ${errorMessage(error)}`, details)
    : new DaemonError("DOWNLOAD_UNREACHABLE", `${shownUrl(url)}: ${errorMessage(error)}`, { ...details, cheap: true });
}
