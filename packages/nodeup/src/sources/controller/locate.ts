import { withoutBrackets } from "@nodeboot/daemon";
import type { Resolve } from "../resolve.ts";
import type { Endpoint } from "./connection.ts";

/** Every address at which a controller may be now. Throws the reason when there is none. */
export type Locate = (signal: AbortSignal) => Promise<Endpoint[]>;

export interface ControllerServers {
  readonly servers: readonly URL[];
  readonly tlsServerName: string | undefined;
}

export function endpointAt(address: string, server: URL, { tlsServerName }: ControllerServers): Endpoint {
  return { server, address, tlsName: tlsServerName || withoutBrackets(server.hostname) };
}

export function locateByName(config: ControllerServers, resolve: Resolve): Locate {
  return async (signal) => {
    const results = await Promise.allSettled(
      config.servers.map(async (server) => {
        const addresses = await resolve(withoutBrackets(server.hostname), signal);
        return addresses.map((address) => endpointAt(address, server, config));
      }),
    );
    const endpoints = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    const failure = results.find((result) => result.status === "rejected");
    if (endpoints.length === 0 && failure) throw failure.reason;
    return endpoints;
  };
}
