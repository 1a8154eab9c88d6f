import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream } from "node:fs";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type Exchange, HttpService, plainRefusal, type Reply, type Request } from "../serving/http-service.ts";
import type { Call, Effect } from "../serving/service.ts";

export interface Asset {
  readonly path: string;
  readonly url: string;
  readonly sha256: string;
  readonly size: number;
  /** `sha256@url`, as a nodeup config lists it. */
  readonly reference: string;
}

export interface AssetCall extends Call {
  readonly range: string | undefined;
  bytesSent: number;
}

/** Byte counts are of one reply's body. */
export interface AssetEffect extends Effect {
  readonly bytesPerSecond?: number;
  readonly stallAfter?: number;
  readonly cutAfter?: number;
  /** Changes the first byte. */
  readonly corrupt?: boolean;
  readonly ignoreRange?: boolean;
}

type Reader = (start: number, end: number) => AsyncIterable<Buffer> | Iterable<Buffer>;

const CHUNK = 256 * 1024;

async function* transmit(
  source: ReturnType<Reader>,
  call: AssetCall,
  { bytesPerSecond = Infinity, stallAfter = Infinity, cutAfter = Infinity, corrupt }: AssetEffect,
  response: ServerResponse,
): AsyncGenerator<Buffer> {
  const began = performance.now();
  const limit = Math.min(stallAfter, cutAfter);
  const step = Math.ceil(Math.min(CHUNK, bytesPerSecond / 20));
  for await (const chunk of source) {
    for (let at = 0; at < chunk.length; at += step) {
      const whole = chunk.subarray(at, at + step);
      let piece = whole.subarray(0, limit - call.bytesSent);
      if (corrupt && call.bytesSent === 0) piece = Buffer.from(piece.map((byte, index) => (index ? byte : ~byte)));
      const early = began + ((call.bytesSent + piece.length) / bytesPerSecond) * 1000 - performance.now();
      if (early > 0) await sleep(early);
      call.bytesSent += piece.length;
      yield piece;
      if (piece.length === whole.length) continue;
      if (response.destroyed) return;
      if (cutAfter <= stallAfter) response.socket?.end();
      return void (await once(response, "close"));
    }
  }
}

/** A download site. A call's action is its path. */
export class AssetServer extends HttpService<AssetCall, AssetEffect> {
  readonly #files = new Map<string, { readonly asset: Asset; readonly read: Reader }>();
  readonly #redirects = new Map<string, Reply>();

  add(path: string, content: string | Buffer): Asset {
    const bytes = Buffer.from(content);
    const sha256 = createHash("sha256").update(bytes).digest("hex");
    return this.#offer(path, sha256, bytes.length, (start, end) => [bytes.subarray(start, end + 1)]);
  }

  /** Streams the file from disk for each request. */
  async addFile(path: string, file: string): Promise<Asset> {
    const hash = createHash("sha256");
    const stream = createReadStream(file);
    for await (const chunk of stream) hash.update(chunk as Buffer);
    return this.#offer(path, hash.digest("hex"), stream.bytesRead, (start, end) =>
      end < start ? [] : createReadStream(file, { start, end, highWaterMark: CHUNK }),
    );
  }

  /** The first asset whose path holds this text. */
  find(text: string): Asset {
    for (const { asset } of this.#files.values()) if (asset.path.includes(text)) return asset;
    throw new Error(`no asset has ${text} in its path`);
  }

  remove(path: string): void {
    this.#files.delete(path);
    this.#redirects.delete(path);
  }

  /** Returns the URL that redirects. */
  redirect(path: string, location: string, status = 302): string {
    this.#redirects.set(path, { status, headers: { location } });
    return this.url + path;
  }

  protected receive({ path, headers: { range } }: Request): Exchange<AssetCall, AssetEffect> {
    const call = { at: this.clock.now(), action: path, range, bytesSent: 0 };
    return { call, answer: (fault = {}) => this.#redirects.get(path) ?? this.#download(call, fault) };
  }

  #offer(path: string, sha256: string, size: number, read: Reader): Asset {
    const url = this.url + path;
    const asset = { path, url, sha256, size, reference: `${sha256}@${url}` };
    this.#files.set(path, { asset, read });
    return asset;
  }

  #download(call: AssetCall, fault: AssetEffect): Reply {
    const file = this.#files.get(call.action);
    if (!file) return plainRefusal({ status: 404 });
    const { size, sha256 } = file.asset;
    const range = fault.ignoreRange ? null : /^bytes=(\d+)-(\d*)$/.exec(call.range ?? "");
    const [start, end] = [Number(range?.[1] ?? 0), Math.min(Number(range?.[2] || Infinity), size - 1)];
    if (range && start > end) return { status: 416, headers: { "content-range": `bytes */${size}` } };
    return {
      status: range ? 206 : 200,
      headers: {
        "accept-ranges": "bytes",
        "content-length": end + 1 - start,
        "content-range": range ? `bytes ${start}-${end}/${size}` : undefined,
        etag: `"${sha256}"`,
      },
      body: (response) => transmit(file.read(start, end), call, fault, response),
    };
  }
}
