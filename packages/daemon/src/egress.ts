import { existsSync, readFileSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { Agent, type Dispatcher, ProxyAgent } from "undici";
import { untilAborted } from "./clock.ts";
import { proxyFor } from "./proxy.ts";

const CONNECT_TIMEOUT_MS = 5000;
// Node trusts only its built-in roots, but operators add their mirror's or proxy's CA to the system's.
const SYSTEM_ROOTS = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

export type EgressRequest = Pick<Dispatcher.RequestOptions, "method" | "headers" | "body" | "highWaterMark"> & {
  signal: AbortSignal;
};

/** The way out for downloads and AWS calls: through the proxy that `env` names at the time, if any. */
export class Egress {
  readonly #env: NodeJS.ProcessEnv;
  readonly #dispatchers = new Map<string, Dispatcher>();
  #roots: SecureContext | undefined;

  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
  }

  request(url: URL, options: EgressRequest): Promise<Dispatcher.ResponseData> {
    const request = { ...options, origin: url.origin, path: url.pathname + url.search };
    // undici notices an abort only once it has a connection.
    return untilAborted(this.#dispatcherFor(url).request(request), options.signal);
  }

  #dispatcherFor(url: URL): Dispatcher {
    const proxy = proxyFor(url, this.#env);
    const key = `${url.protocol} ${proxy?.href}`;
    let dispatcher = this.#dispatchers.get(key);
    if (!dispatcher) {
      const secure = url.protocol === "https:" || proxy?.protocol === "https:";
      const connect = { timeout: CONNECT_TIMEOUT_MS, ...(secure && { secureContext: this.#trustedRoots() }) };
      dispatcher = proxy
        ? // Proxies commonly refuse CONNECT to port 80, so plain HTTP is forwarded.
          new ProxyAgent({ uri: proxy.href, proxyTunnel: false, requestTls: connect, proxyTls: connect })
        : new Agent({ connect });
      this.#dispatchers.set(key, dispatcher);
    }
    return dispatcher;
  }

  #trustedRoots(): SecureContext {
    const bundle = this.#env.SSL_CERT_FILE || SYSTEM_ROOTS.find((path) => existsSync(path));
    return (this.#roots ??= createSecureContext(bundle ? { ca: readFileSync(bundle) } : {}));
  }
}
