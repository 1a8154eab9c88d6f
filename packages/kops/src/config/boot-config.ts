import { createHash } from "node:crypto";
import { isIP } from "node:net";
import * as z from "zod/mini";
import { decode } from "./decode.ts";
import type { Parsed } from "./problem.ts";
import { domainName, line, matching, optionalFields, textThat } from "./values.ts";

/** kube_env.yaml, which an instance's user data writes. */
export interface BootConfig {
  readonly CloudProvider: string;
  readonly ClusterName?: string;
  readonly InstanceGroupName?: string;
  readonly InstanceGroupRole: string;
  /** Base64 SHA-256 of the nodeupconfig.yaml that this instance may use. */
  readonly NodeupConfigHash: string;
  readonly ConfigServer?: ConfigServer;
  /** The state store, for instances that read their config from there. */
  readonly ConfigBase?: string;
  readonly APIServerIPs?: readonly string[];
  /** From kOps 1.37, on an API server. */
  readonly EtcdIPs?: readonly string[];
}

export interface ConfigServer {
  readonly servers: readonly string[];
  readonly CACertificates: string;
  readonly tlsServerName?: string;
}

/** What `NodeupConfigHash` must be for this nodeupconfig.yaml. */
export function configHash(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("base64");
}

export function parseBootConfig(text: string): Parsed<BootConfig> {
  const server = textThat((url) => URL.canParse(url) && new URL(url).protocol === "https:", "an https URL");
  const schema = z.object({
    CloudProvider: matching(/^\w+$/, "the name of a cloud, such as aws"),
    InstanceGroupRole: matching(/^[\w,-]+$/, "the name of a role, such as Node"),
    NodeupConfigHash: matching(/^[A-Za-z\d+/]{43}=$/, "a SHA-256 hash in base64"),
    ...optionalFields({
      ClusterName: domainName(),
      InstanceGroupName: line(),
      ConfigServer: z.object({
        servers: z.array(server).check(z.minLength(1, "must list at least one server")),
        CACertificates: matching(/-----BEGIN CERTIFICATE-----/, "PEM certificates"),
        tlsServerName: z.optional(line()),
      }),
      ConfigBase: line(),
      EtcdIPs: z.array(textThat((address) => isIP(address) !== 0, "an IP address")),
      APIServerIPs: z.array(textThat((address) => isIP(address) !== 0, "an IP address")),
    }),
  });
  return decode(schema, text);
}
