import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { type Call, type Effect, Service } from "./service.ts";

export interface Request {
  readonly method: string;
  /** As sent: a path with its query, or an absolute URI. */
  readonly target: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Buffer;
}

export interface Reply {
  readonly status: number;
  /** For the record of calls. */
  readonly code?: string | undefined;
  readonly headers?: http.OutgoingHttpHeaders;
  readonly body?: string | ((response: http.ServerResponse) => AsyncIterable<Uint8Array>);
}

/** One request, understood but not yet carried out. */
export interface Exchange<C, E> {
  readonly call: C;
  answer(fault: E | undefined): Reply | Promise<Reply>;
  /** Words an injected error. The default is plain text. */
  refuse?(fault: E): Reply;
}

export function plainRefusal({ status = 500, code, message }: Effect): Reply {
  return { status, code, body: message ?? code ?? http.STATUS_CODES[status] };
}

export abstract class HttpService<C extends Call = Call, E extends Effect = Effect> extends Service<C, E> {
  host = "127.0.0.1";
  port = 0;
  readonly #sockets = new Set<net.Socket>();
  #listener: net.Server | undefined;
  #hung = false;

  protected abstract receive(request: Request): Exchange<C, E>;

  /** `host:port`, as a URL spells it. */
  get authority(): string {
    return `${net.isIPv6(this.host) ? `[${this.host}]` : this.host}:${this.port}`;
  }

  get url(): string {
    return `http://${this.authority}`;
  }

  /** After `stop`, it comes back on the same address. */
  async start(host: string = this.host, port: number = this.port): Promise<this> {
    if (this.#listener) return this;
    const server = await this.createServer();
    server.on("request", (request: http.IncomingMessage, response: http.ServerResponse) => {
      void this.#serve(request, response);
    });
    const listener = net.createServer({ noDelay: true }, (socket) => {
      this.#sockets.add(socket);
      socket.on("close", () => this.#sockets.delete(socket)).on("error", () => socket.destroy());
      if (this.#hung) socket.resume();
      else server.emit("connection", socket);
    });
    await once(listener.listen({ host, port, backlog: 4096 }), "listening");
    this.#listener = listener;
    this.host = host;
    this.port = (listener.address() as net.AddressInfo).port;
    return this;
  }

  /** Ends open connections and refuses new ones. */
  async stop(): Promise<void> {
    const listener = this.#listener;
    this.#listener = undefined;
    this.abandonDelayedCalls();
    this.#disconnect();
    if (listener) await once(listener.close(), "close");
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  /** Accepts connections and then says nothing, not even a TLS hello, until `resume`. */
  hang(): void {
    this.#hung = true;
  }

  resume(): void {
    this.#hung = false;
    this.#disconnect();
  }

  protected createServer(): net.Server | Promise<net.Server> {
    return http.createServer();
  }

  protected now(): number {
    return this.clock.now();
  }

  /** Only the TCP socket beneath a TLS one can send a reset. */
  protected reset({ remoteAddress, remotePort }: net.Socket): void {
    for (const socket of this.#sockets) {
      if (socket.remotePort === remotePort && socket.remoteAddress === remoteAddress) socket.resetAndDestroy();
    }
  }

  #disconnect(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async #serve(incoming: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const { method = "GET", url: target = "/", headers, socket } = incoming;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body || this.#hung) return;
    const [path = "", ...rest] = target.split("?");
    const exchange = this.receive({ method, target, path, query: new URLSearchParams(rest.join("?")), headers, body });
    const fault = await this.admit(exchange.call);
    if (fault?.dropReply) await exchange.answer(fault);
    if (fault?.hang) return;
    if (fault?.reset || fault?.dropReply) return this.reset(socket);

    const refused = fault && (fault.status !== undefined || fault.code !== undefined);
    const reply = refused ? (exchange.refuse?.(fault) ?? plainRefusal(fault)) : await exchange.answer(fault);
    exchange.call.status = reply.status;
    exchange.call.code = reply.code;
    response.statusCode = reply.status;
    const replyHeaders = { date: new Date(this.now()).toUTCString(), ...reply.headers, ...fault?.headers };
    for (const [name, value] of Object.entries(replyHeaders)) if (value !== undefined) response.setHeader(name, value);
    if (typeof reply.body !== "function") return void response.end(reply.body);
    response.flushHeaders();
    // A client may leave in the middle of a download.
    await pipeline(reply.body(response), response).catch(() => response.destroy());
  }
}
