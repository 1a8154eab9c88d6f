import type { ApiServerVariable } from "@nodeboot/kops";
import type { PlanInput } from "../../builder.ts";
import { required } from "../../credentials.ts";

interface EgressProxy {
  readonly httpProxy?: { readonly host?: string; readonly port?: number };
  readonly excludes?: string;
}

export function proxyVariables({ config }: PlanInput): ApiServerVariable[] {
  const proxy: EgressProxy | undefined = config.Networking.egressProxy;
  if (!proxy) return [];
  const { host, port } = proxy.httpProxy ?? {};
  const url = `http://${required(host, "Networking.egressProxy.httpProxy.host")}${port ? `:${port}` : ""}`;
  const variables = { http_proxy: url, https_proxy: url, NO_PROXY: proxy.excludes, no_proxy: proxy.excludes };
  return Object.entries(variables).map(([name, value]) => ({ name, value }));
}
