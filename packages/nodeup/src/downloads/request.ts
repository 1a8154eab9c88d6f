import { on } from "node:events";
import { unescape } from "node:querystring";
import type { Readable } from "node:stream";
import { parseS3Url, type S3Reader, type S3Reply } from "@nodeboot/aws";
import { type Clock, DaemonError, type Egress, retryAfterMs } from "@nodeboot/daemon";
import type { Dispatcher } from "undici";

const REDIRECT_LIMIT = 10;

/** What a download goes through. */
export interface DownloadClients {
  readonly egress: Egress;
  readonly aws: { readonly s3: S3Reader };
  readonly clock: Clock;
}

export type Reply = Omit<S3Reply, "headers"> &
  Pick<Dispatcher.ResponseData, "headers"> & {
    /** Where redirects led. */
    readonly url: string;
  };

/** A URL without the parts that can be secret. */
export function shownUrl(url: string): string {
  return url.replace(/\?.*/, "").replace(/\/\/[^/]*@/, "//");
}

/** Asks for a file, or for the part that a Range header names. */
export async function request(
  url: string,
  range: string | undefined,
  { egress, aws }: DownloadClients,
  signal: AbortSignal,
): Promise<Reply> {
  const object = parseS3Url(url);
  if (!object) return requestHttp(url, range, egress, signal);
  const reply = await aws.s3.openObject(object, range, signal);
  if (!reply) throw refused(url, { statusCode: 404, headers: {} });
  return { ...reply, url };
}

/** The reply is a redirect only when that cannot be followed. */
async function requestHttp(
  url: string,
  range: string | undefined,
  egress: Egress,
  signal: AbortSignal,
): Promise<Reply> {
  let target = new URL(url);
  for (let redirects = 0; ; redirects++) {
    const login = target.username && unescape(`${target.username}:${target.password}`);
    const headers = {
      "user-agent": "nodeboot-nodeup",
      "accept-encoding": "identity",
      ...(range && { range }),
      ...(login && { authorization: `Basic ${Buffer.from(login).toString("base64")}` }),
    };

    const reply = await egress.request(target, { method: "GET", headers, signal });
    // A body that we leave unread fails when the request is aborted.
    reply.body.on("error", () => {});
    const next = redirectOf(reply, target);
    if (!next || redirects === REDIRECT_LIMIT) return { ...reply, body: chunksOf(reply.body), url: target.href };
    // Not awaited, since that body may never end.
    reply.body.dump().catch(() => {});
    target = next;
  }
}

/** As they came. A stream's own iterator would copy those that wait into one. */
async function* chunksOf(body: Readable): AsyncIterable<Buffer> {
  try {
    if (body.errored) throw body.errored;
    // The limit counts chunks, which over HTTPS have 256 KiB each.
    for await (const [chunk] of on(body, "data", { close: ["end"], highWaterMark: 2 })) yield chunk as Buffer;
  } finally {
    body.destroy();
  }
}

function redirectOf({ statusCode, headers }: Dispatcher.ResponseData, from: URL): URL | undefined {
  const [location] = [headers.location].flat();
  if (Math.floor(statusCode / 100) !== 3 || !location || !URL.canParse(location, from.href)) return undefined;
  const target = new URL(location, from);
  return /^https?:$/.test(target.protocol) ? target : undefined;
}

export function refused(url: string, { statusCode, headers }: Pick<Reply, "statusCode" | "headers">): DaemonError {
  return new DaemonError("DOWNLOAD_REFUSED", `${shownUrl(url)} answered ${statusCode}`, {
    hint: "check that the asset is in the file repository, and that any proxy allows it",
    retryAfterMs: retryAfterMs({ retryAfter: headers["retry-after"]?.toString(), date: headers.date?.toString() }),
  });
}
