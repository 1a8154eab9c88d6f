import { Resolver } from "node:dns/promises";
import { errorCode } from "./errors.ts";
import { type Flag, flag } from "./flags.ts";

const QUERY_TIMEOUT_MS = 2000;

export const dnsServerFlag: Flag<string | undefined> = {
  ...flag.text("ADDRESS[:PORT]", "look names up here, not through /etc/resolv.conf"),
  parse(text) {
    try {
      newResolver(text);
    } catch {
      throw new Error("expected an IP address with an optional port");
    }
    return text;
  },
};

/** Make one for each lookup: a new one has no cached NXDOMAIN, and sees a resolv.conf that DHCP wrote late. */
export function newResolver(server: string | undefined): Nameservers {
  return new Nameservers(server === undefined ? new Resolver().getServers() : [server]);
}

/** Asks each server in turn until one knows. Node's own resolver takes the first SERVFAIL or REFUSED for an answer. */
export class Nameservers {
  readonly #resolvers: readonly Resolver[];

  constructor(servers: readonly string[]) {
    this.#resolvers = servers.map((server) => {
      const resolver = new Resolver({ timeout: QUERY_TIMEOUT_MS, tries: 1 });
      resolver.setServers([server]);
      return resolver;
    });
  }

  resolve4(host: string): Promise<string[]> {
    return this.#ask((resolver) => resolver.resolve4(host));
  }

  resolve6(host: string): Promise<string[]> {
    return this.#ask((resolver) => resolver.resolve6(host));
  }

  getServers(): string[] {
    return this.#resolvers.flatMap((resolver) => resolver.getServers());
  }

  cancel(): void {
    for (const resolver of this.#resolvers) resolver.cancel();
  }

  async #ask(query: (resolver: Resolver) => Promise<string[]>): Promise<string[]> {
    let failure: unknown = new Error("there is no nameserver");
    for (const resolver of this.#resolvers) {
      try {
        return await query(resolver);
      } catch (error) {
        failure = error;
        if (/^E(NOTFOUND|NODATA|CANCELLED)$/.test(errorCode(error) ?? "")) break;
      }
    }
    throw failure;
  }
}
