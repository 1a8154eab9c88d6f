import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import {
  type Clock,
  DaemonError,
  type Egress,
  errorCode,
  errorMessage,
  formatDuration,
  GiB,
  MiB,
  TimeoutError,
  tooLarge,
  withScope,
} from "@nodeboot/daemon";
import type { Dispatcher } from "undici";
import { retryAfterMs } from "../controller/refusal.ts";
import { appendHashed, feedHash } from "./hash-file.ts";

export const ASSET_LIMIT = 8 * GiB;
const REDIRECT_LIMIT = 10;

export interface Transfer {
  readonly url: string;
  /** What this already holds is taken as the start of the file. */
  readonly path: string;
  /** The longest silence. There is no limit on the total time. */
  readonly stallMs: number;
  readonly egress: Egress;
  readonly clock: Clock;
  readonly onProgress: (bytes: number, total: number | undefined) => void;
}

/** A URL without the parts that can be secret. */
export function shownUrl(url: string): string {
  return url.replace(/\?.*/, "").replace(/\/\/[^/]*@/, "//");
}

/** Completes the file, hashing it on the way, and returns its SHA-256. */
export async function download(transfer: Transfer, parent: AbortSignal): Promise<{ sha256: string; resumed: boolean }> {
  const { url, clock, stallMs } = transfer;
  const file = await open(transfer.path, "a+", 0o600);
  let cancelWatch = (): void => {};
  try {
    let hash = createHash("sha256");
    let held = await feedHash(hash, file, parent);
    return await withScope(parent, async (signal, abort) => {
      let heardAt = clock.monotonic();
      const watch = (): void => {
        const leftMs = heardAt + stallMs - clock.monotonic();
        if (leftMs > 0) cancelWatch = clock.after(leftMs, watch);
        else abort(new TimeoutError());
      };
      watch();
      const { statusCode, headers, body } = await follow(transfer, held, signal);
      const continues = statusCode === 206 && headers["content-range"]?.toString().startsWith(`bytes ${held}-`);
      if (statusCode !== 200 && !continues) {
        // There is nothing after what we hold. The hash will tell whether that is the whole file.
        if (held > 0 && (statusCode === 416 || statusCode === 206))
          return { sha256: hash.digest("hex"), resumed: true };
        throw new DaemonError("DOWNLOAD_REFUSED", `${shownUrl(url)} answered ${statusCode}`, {
          retryable: true,
          hint: "check that the asset is in the file repository, and that any proxy allows it",
          retryAfterMs: retryAfterMs({
            retryAfter: headers["retry-after"]?.toString(),
            date: headers.date?.toString(),
          }),
        });
      }
      if (!continues && held > 0) {
        await file.truncate(0);
        [hash, held] = [createHash("sha256"), 0];
      }
      const total = headers["content-length"] === undefined ? undefined : held + Number(headers["content-length"]);
      if (total !== undefined && total > ASSET_LIMIT) throw tooLarge(shownUrl(url), ASSET_LIMIT);
      const content = counted(body, (bytes) => {
        heardAt = clock.monotonic();
        if (held + bytes > ASSET_LIMIT) throw tooLarge(shownUrl(url), ASSET_LIMIT);
        transfer.onProgress(held + bytes, total);
      });
      await appendHashed(content, file, hash);
      return { sha256: hash.digest("hex"), resumed: held > 0 };
    });
  } catch (error) {
    parent.throwIfAborted();
    throw explain(error, transfer);
  } finally {
    cancelWatch();
    await file.close();
  }
}

export async function follow(
  { url, egress }: Pick<Transfer, "url" | "egress">,
  offset: number,
  signal: AbortSignal,
): Promise<Dispatcher.ResponseData> {
  let target = new URL(url);
  for (let redirects = 0; ; redirects++) {
    const login = target.username && decodeURIComponent(`${target.username}:${target.password}`);
    const headers = {
      "user-agent": "nodeboot-nodeup",
      ...(offset > 0 && { range: `bytes=${offset}-` }),
      ...(login && { authorization: `Basic ${Buffer.from(login).toString("base64")}` }),
    };
    // What arrives during one write makes the next, since each is a costly trip to another thread.
    const reply = await egress.request(target, { method: "GET", headers, highWaterMark: MiB, signal });
    // A body that we leave unread fails when the request is aborted.
    reply.body.on("error", () => {});
    const { location } = reply.headers;
    if (Math.floor(reply.statusCode / 100) !== 3 || !location || redirects === REDIRECT_LIMIT) return reply;
    await reply.body.dump();
    target = new URL(location.toString(), target);
  }
}

async function* counted(body: AsyncIterable<Buffer>, onBytes: (bytes: number) => void): AsyncIterable<Buffer> {
  let bytes = 0;
  for await (const chunk of body) {
    onBytes((bytes += chunk.length));
    yield chunk;
  }
}

function explain(error: unknown, { url, stallMs }: Transfer): unknown {
  const fromDisk = /^(ENOSPC|EDQUOT|EIO|EFBIG|EROFS)$/.test(errorCode(error) ?? "");
  if (error instanceof DaemonError || fromDisk) return error;
  const details = { retryable: true, hint: "check the route, NAT or proxy to that host", cause: error };
  return error instanceof TimeoutError
    ? new DaemonError("DOWNLOAD_STALLED", `${shownUrl(url)} sent nothing for ${formatDuration(stallMs)}`, details)
    : new DaemonError("DOWNLOAD_UNREACHABLE", `${shownUrl(url)}: ${errorMessage(error)}`, details);
}
