import { once } from "node:events";
import { isIP } from "node:net";
import { checkServerIdentity, connect, createSecureContext, type TLSSocket } from "node:tls";
import {
  type Clock,
  DaemonError,
  errorCode,
  errorMessage,
  MiB,
  readReply,
  VERSION,
  withTimeout,
} from "@nodeboot/daemon";
import { Client } from "undici";
import { certificatesIn } from "../../pki/certificates.ts";

const CONNECT_TIMEOUT_MS = 1000;
const HANDSHAKE_TIMEOUT_MS = 10_000;
export const REPLY_LIMIT = 32 * MiB;

/** One address of one of the configured servers. */
export interface Endpoint {
  readonly server: URL;
  readonly address: string;
  /** The name that its certificate must bear. */
  readonly tlsName: string;
}

export interface Reply {
  readonly status: number;
  readonly body: string;
  readonly date: string | undefined;
  readonly retryAfter: string | undefined;
}

export interface SignedRequest {
  readonly body: string;
  readonly authorization: string;
  /** How long to wait for the reply. */
  readonly limitMs: number;
}

/** A verified connection, good for one request. */
export interface Connection {
  post(request: SignedRequest, signal: AbortSignal): Promise<Reply>;
  isOpen(): boolean;
  close(): void;
}

export type Dial = (endpoint: Endpoint, signal: AbortSignal) => Promise<Connection>;

export function addressOf({ server, address }: Endpoint): string {
  return `${isIP(address) === 6 ? `[${address}]` : address}:${server.port || 443}`;
}

/** Dials directly, never through a proxy, and trusts only the cluster's CA. */
export function createDial(caBundle: string, clock: Clock): Dial {
  // In a rotation two CAs have one name. Where old ones lack key identifiers, OpenSSL tries only the first.
  let authorities = certificatesIn(caBundle);
  let secureContext = createSecureContext({ ca: authorities });
  return async (endpoint, parent) => {
    const { server, address, tlsName } = endpoint;
    const socket = connect({
      host: address,
      port: Number(server.port || 443),
      secureContext,
      // Named, so that NODE_TLS_REJECT_UNAUTHORIZED in /etc/environment cannot turn it off.
      rejectUnauthorized: true,
      ...(!isIP(tlsName) && { servername: tlsName }),
      checkServerIdentity: (_, certificate) => checkServerIdentity(tlsName, certificate),
    }).setNoDelay();
    // Until undici takes the socket over, an error has nobody else to hear it.
    socket.on("error", () => {});
    let connected = false;
    try {
      await withTimeout(clock, CONNECT_TIMEOUT_MS, parent, (signal) => once(socket, "connect", { signal }));
      connected = true;
      await withTimeout(clock, HANDSHAKE_TIMEOUT_MS, parent, (signal) => once(socket, "secureConnect", { signal }));
    } catch (error) {
      socket.destroy();
      parent.throwIfAborted();
      if (errorCode(error) === "CERT_SIGNATURE_FAILURE") {
        authorities = [...authorities.slice(1), ...authorities.slice(0, 1)];
        secureContext = createSecureContext({ ca: authorities });
      }
      throw connected ? handshakeFailure(endpoint, error, clock) : connectFailure(endpoint, error);
    }
    return {
      post: (request, signal) => post(socket, endpoint, request, clock, signal),
      isOpen: () => !socket.destroyed,
      close: () => void socket.destroy(),
    };
  };
}

async function post(
  socket: TLSSocket,
  endpoint: Endpoint,
  { body, authorization, limitMs }: SignedRequest,
  clock: Clock,
  parent: AbortSignal,
): Promise<Reply> {
  const client = new Client(endpoint.server.origin, {
    connect: (_, done) =>
      queueMicrotask(() => (socket.destroyed ? done(new Error("closed"), null) : done(null, socket))),
  });
  const headers = { authorization, "content-type": "application/json", "user-agent": `nodeboot-nodeup/${VERSION}` };
  const path = `${endpoint.server.pathname.replace(/\/$/, "")}/bootstrap`;
  try {
    return await withTimeout(clock, limitMs, parent, async (signal) => {
      const reply = await client.request({ method: "POST", path, headers, body, signal });
      return {
        status: reply.statusCode,
        body: (await readReply(reply.body, REPLY_LIMIT, `the reply from ${addressOf(endpoint)}`)).toString(),
        date: reply.headers.date?.toString(),
        retryAfter: reply.headers["retry-after"]?.toString(),
      };
    });
  } catch (error) {
    if (parent.aborted || error instanceof DaemonError) throw error;
    const message = `kops-controller at ${addressOf(endpoint)} took the request but gave no reply: ${errorMessage(error)}`;
    throw new DaemonError("CONTROLLER_NO_REPLY", message, {
      hint: "it may be overloaded, or unable to reach STS, EC2 or the API server; read its log",
    });
  } finally {
    void client.destroy();
  }
}

function connectFailure(endpoint: Endpoint, error: unknown): DaemonError {
  const dial = `dial ${addressOf(endpoint)}`;
  switch (errorCode(error)) {
    case "ECONNREFUSED":
      return new DaemonError("CONNECT_REFUSED", `${dial}: connection refused`, {
        hint: "the host is up but kops-controller is not listening; look for it there with `crictl ps -a --name kops-controller`",
      });
    case "ETIMEDOUT":
      return new DaemonError("CONNECT_TIMEOUT", `${dial}: timed out`, {
        hint: "packets are dropped; check security groups and network ACLs for this port, and that the address is a live instance",
      });
    default:
      return new DaemonError("CONNECT_FAILED", `${dial}: ${errorCode(error) ?? errorMessage(error)}`, {
        hint: "check that this instance has a route to that address family and subnet",
      });
  }
}

function handshakeFailure(endpoint: Endpoint, error: unknown, clock: Clock): DaemonError {
  const message = `TLS with ${addressOf(endpoint)} as ${endpoint.tlsName}: ${errorMessage(error)}`;
  const code = errorCode(error) ?? "";
  if (code === "CERT_NOT_YET_VALID" || code === "CERT_HAS_EXPIRED") {
    return new DaemonError("TLS_VALIDITY", message, {
      hint: `this node's date is ${new Date(clock.now()).toISOString().slice(0, 10)}; correct it, or replace the control-plane instance`,
    });
  }
  if (/CERT|UNABLE_TO|ISSUER/.test(code)) {
    return new DaemonError("TLS_UNTRUSTED", message, {
      hint: "the address belongs to another cluster, or the CA in this instance's user data is out of date",
    });
  }
  return new DaemonError("TLS_FAILED", message, {
    hint: "something accepts connections there but does not speak TLS; check the controller and any load balancer",
  });
}
