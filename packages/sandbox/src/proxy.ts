import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { pipeline } from "node:stream";
import { isLoopback } from "../guard/loopback-only.cjs";
import { type Exchange, HttpService, plainRefusal, type Reply, type Request } from "./serving/http-service.ts";
import type { Call, Effect } from "./serving/service.ts";

export interface ProxyCall extends Call {
  readonly method: string;
  /** The absolute URI, or `host:port` for CONNECT. */
  readonly target: string;
  readonly authorization: string | undefined;
}

/** A forward proxy that reaches only loopback and its own address. A call's action is the target's `host:port`. */
export class ProxyServer extends HttpService<ProxyCall> {
  /** Names that only the proxy can resolve, each to an address that it reaches. */
  readonly hosts = new Map<string, string>();

  protected override createServer(): net.Server {
    return http.createServer().on("connect", (request: http.IncomingMessage, client: net.Socket, head: Buffer) => {
      void this.#tunnel(request, client, head);
    });
  }

  protected receive(request: Request): Exchange<ProxyCall, Effect> {
    const url = URL.parse(request.target);
    return {
      call: this.#call(request.method, request.target, url, request.headers),
      answer: () => (url?.protocol === "http:" ? this.#forward(url, request) : plainRefusal({ status: 400 })),
    };
  }

  #call(method: string, target: string, url: URL | null, headers: http.IncomingHttpHeaders): ProxyCall {
    const action = url ? `${url.hostname}:${url.port || 80}` : target;
    return { at: this.clock.now(), action, method, target, authorization: headers["proxy-authorization"] };
  }

  #destination(url: URL | null): { host: string; port: number } | undefined {
    if (!url) return undefined;
    const host = this.hosts.get(url.hostname) ?? url.hostname.replace(/^\[|\]$/g, "");
    return isLoopback(host) || host === this.host ? { host, port: Number(url.port || 80) } : undefined;
  }

  async #forward(url: URL, { method, headers, body }: Request): Promise<Reply> {
    const destination = this.#destination(url);
    if (!destination) return plainRefusal({ status: 403 });
    const passed = Object.fromEntries(Object.entries(headers).filter(([name]) => !name.startsWith("proxy-")));
    const request = http.request({
      ...destination,
      method,
      path: url.pathname + url.search,
      headers: { ...passed, "x-forwarded-for": this.host },
      agent: false,
    });
    try {
      request.on("error", () => request.destroy());
      const [response] = (await once(request.end(body), "response")) as [http.IncomingMessage];
      return { status: response.statusCode ?? 502, headers: response.headers, body: () => response };
    } catch {
      return plainRefusal({ status: 502 });
    }
  }

  async #tunnel({ url: target = "", headers }: http.IncomingMessage, client: net.Socket, head: Buffer): Promise<void> {
    const url = URL.parse(`http://${target}`);
    const call = this.#call("CONNECT", target, url, headers);
    const answer = (status: number): string =>
      `HTTP/1.1 ${(call.status = status)} ${http.STATUS_CODES[status]}\r\n\r\n`;
    const fault = await this.admit(call);
    if (fault?.hang) return;
    if (fault?.reset || fault?.dropReply) return this.reset(client);
    const destination = this.#destination(url);
    if (fault?.status || !destination) return void client.end(answer(fault?.status ?? 403));
    const server = net.connect(destination);
    try {
      await once(server, "connect");
    } catch {
      return void client.end(answer(502));
    }
    client.write(answer(200));
    server.write(head);
    pipeline(client, server, client, () => server.destroy());
  }
}
