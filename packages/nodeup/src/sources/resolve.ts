import { isIP, SocketAddress } from "node:net";
import { DaemonError, errorCode, newResolver, parseHostsLine, untilAborted } from "@nodeboot/daemon";
import { controllerName, PLACEHOLDER_ADDRESSES } from "@nodeboot/kops";
import type { Root } from "../system/root.ts";

const KEEPER_HINT = "on a control-plane instance, run `protokube doctor` or read the dns-controller's log";
// A worker cannot tell which kind its cluster is until it has its config.
const CONTROLLER_NAME_HINT = `with a hosted zone, the record has not been published: ${KEEPER_HINT}; with dns=none, user data lacks APIServerIPs, the load balancer's addresses: run \`kops update cluster --yes\` again (with Terraform, \`--target=terraform\` and apply) and replace the worker`;
const OTHER_NAME_HINT =
  "with dns=none the name belongs in /etc/hosts, which `systemctl restart kops-configuration` writes again; with a hosted zone, `kops update cluster` or dns-controller publishes it";

/** The usable addresses of a host: never none. */
export type Resolve = (host: string, signal: AbortSignal) => Promise<string[]>;

/** Asks DNS directly, because getaddrinfo cannot be aborted and does not say what kind of answer it got. */
export function createResolve(root: Root, dnsServer: string | undefined): Resolve {
  return async (host, signal) => {
    if (isIP(host)) return [host];
    const pinned = fromHostsFile((await root.readText("/etc/hosts")) ?? "", host);
    const found = pinned.length > 0 ? pinned : await query(host, dnsServer, signal);
    const usable = found.filter((address) => !PLACEHOLDER_ADDRESSES.includes(canonical(address)));
    if (usable.length > 0) return usable;
    const message = `lookup ${host}: only kOps's placeholder ${found.join(", ")}; no control-plane instance has written its address`;
    throw new DaemonError("DNS_PLACEHOLDER", message, { hint: KEEPER_HINT });
  };
}

export function canonical(address: string): string {
  return isIP(address) === 6 ? new SocketAddress({ address, family: "ipv6" }).address : address;
}

function fromHostsFile(text: string, host: string): string[] {
  return text.split("\n").flatMap((line) => {
    const { address, names } = parseHostsLine(line.toLowerCase());
    return isIP(address) && names.includes(host) ? [address] : [];
  });
}

async function query(host: string, dnsServer: string | undefined, signal: AbortSignal): Promise<string[]> {
  const resolver = newResolver(dnsServer);
  const asked = Promise.allSettled([resolver.resolve4(host), resolver.resolve6(host)]);
  const answers = await untilAborted(asked, signal).finally(() => resolver.cancel());
  const addresses = answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : []));
  if (addresses.length > 0) return addresses;

  const codes = answers.map((answer) => (answer.status === "rejected" ? errorCode(answer.reason) : "ENODATA"));
  const fault = codes.find((code) => code !== "ENOTFOUND" && code !== "ENODATA");
  if (fault === undefined) {
    const answer = codes.includes("ENOTFOUND") ? "NXDOMAIN" : "no A or AAAA record";
    throw new DaemonError("DNS_NO_RECORD", `lookup ${host}: no such host (${answer})`, {
      hint: host.startsWith(controllerName("")) ? CONTROLLER_NAME_HINT : OTHER_NAME_HINT,
    });
  }
  const message = `lookup ${host} on ${resolver.getServers().join(", ")}: ${fault.replace(/^E/, "")}`;
  throw new DaemonError("DNS_FAILED", message, {
    hint: "the resolver itself is failing; check /etc/resolv.conf, the VPC's DNS settings and any Resolver rules",
  });
}
