import { stringify } from "node:querystring";
import { type Egress, MiB, readReply } from "@nodeboot/daemon";
import type { Dispatcher } from "undici";

const REPLY_LIMIT = 16 * MiB;

interface SdkRequest {
  readonly method: Dispatcher.HttpMethod;
  readonly protocol: string;
  readonly hostname: string;
  readonly port?: number;
  readonly path: string;
  readonly query?: Record<string, string>;
  readonly headers: Record<string, string>;
  readonly body?: string | Uint8Array;
}

interface SdkTransport {
  handle(request: SdkRequest, options: { abortSignal: AbortSignal }): Promise<{ response: object }>;
}

/**
 * A request handler for SDK clients. Their own reads neither proxy variables nor the system's roots.
 * With `stream`, the body of a success is left for the caller to read and to limit.
 */
export function sdkTransport(egress: Egress, onRequest: (url: URL) => void, { stream = false } = {}): SdkTransport {
  return {
    async handle({ method, protocol, hostname, port, path, query, headers, body }, { abortSignal: signal }) {
      const url = new URL(`${protocol}//${hostname}${port ? `:${port}` : ""}${path}`);
      url.search = stringify(query);
      onRequest(url);
      const reply = await egress.request(url, { method, headers, body, signal, ...(stream && { highWaterMark: MiB }) });
      // A body that is left unread fails when the request is aborted.
      reply.body.on("error", () => {});
      const content =
        stream && reply.statusCode < 300
          ? reply.body
          : await readReply(reply.body, REPLY_LIMIT, `the reply from ${url.host}`);
      return { response: { statusCode: reply.statusCode, headers: reply.headers, body: content } };
    },
  };
}
