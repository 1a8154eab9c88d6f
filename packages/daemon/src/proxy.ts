import { BlockList, isIP } from "node:net";
import { DaemonError } from "./errors.ts";

/** The proxy that `http_proxy`, `https_proxy` and `no_proxy`, in either case, choose for a URL. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv, editable: boolean = false): URL | undefined {
  const variable = (name: string): string => (env[name.toUpperCase()] || env[name] || "").trim();
  const name = url.protocol === "https:" ? "https_proxy" : "http_proxy";
  const proxy = variable(name);
  const exclusions = variable("no_proxy")
    .toLowerCase()
    .split(/[\s,]+/);
  if (!proxy || exclusions.some((entry) => entry && excludes(entry, url))) return undefined;
  const address = proxy.includes("://") ? proxy : `http://${proxy}`;
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  // The value may hold a password, so it is not shown.
  throw new DaemonError("PROXY_INVALID", `${name} is not an http:// or https:// URL`, { retryable: editable });
}

export function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

/** An entry is `*`, a CIDR, or an address or domain with an optional port. kOps writes CIDRs. */
function excludes(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const host = withoutBrackets(url.hostname).replace(/\.$/, "");
  const [, network, bits] = /^(.+)\/(\d{1,3})$/.exec(entry) ?? [];
  if (network) return inNetwork(host, network, Number(bits));

  const [, name = entry, port] = isIP(entry) ? [] : (/^(.*):(\d+)$/.exec(entry) ?? []);
  if (port && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  const address = withoutBrackets(name);
  if (isIP(address)) return inNetwork(host, address, isIP(address) === 4 ? 32 : 128);
  const suffix = name.replace(/^\*\./, ".");
  return suffix.startsWith(".") ? host.endsWith(suffix) : host === suffix || host.endsWith(`.${suffix}`);
}

function inNetwork(host: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (!version || version !== isIP(host) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? "ipv4" : "ipv6";
  const list = new BlockList();
  list.addSubnet(network, bits, family);
  return list.check(host, family);
}
