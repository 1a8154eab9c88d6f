import { Resolver } from "node:dns/promises";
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
export function newResolver(server: string | undefined): Resolver {
  const resolver = new Resolver({ timeout: QUERY_TIMEOUT_MS, tries: 1 });
  if (server !== undefined) resolver.setServers([server]);
  return resolver;
}
