import { createPublicKey, type KeyObject } from "node:crypto";
import { type Instance, privateDnsName } from "../cloud/instance.ts";
import { type CertificateRequest, HOUR_MS } from "./authority.ts";

export interface Profile extends CertificateRequest {
  readonly signer: string;
}

/** Its message goes into the controller's 400. */
export class IssueError extends Error {}

export function profileOf(name: string, instance: Instance, region: string): Profile {
  const signer = "kubernetes-ca";
  const [{ ipv4s, ipv6s }] = instance.interfaces;
  switch (name) {
    case "kubelet":
      return { signer, usage: "client", commonName: `system:node:${instance.id}`, organization: "system:nodes" };
    case "kubelet-server": {
      const names = [instance.id, privateDnsName(instance, region), ipv4s[0], ipv6s[0], instance.publicIpv4];
      return { signer, usage: "server", commonName: instance.id, names: names.filter((one) => one !== undefined) };
    }
    case "kube-proxy":
    case "kube-router":
      return { signer, usage: "client", commonName: `system:${name}` };
    case "etcd-client-cilium":
      return { signer: "etcd-clients-ca-cilium", usage: "client", commonName: "cilium" };
    default:
      throw new IssueError("unexpected key name");
  }
}

/** 455 days, and up to 30 more by the FNV-1 hash of the node's name. */
export function usualLifetimeMs(nodeName: string): number {
  const hash = Buffer.from(nodeName).reduce((sum, byte) => (Math.imul(sum, 16_777_619) ^ byte) >>> 0, 2_166_136_261);
  return (455 * 24 + (hash % (30 * 24))) * HOUR_MS;
}

function tryKey(key: Buffer, type: "spki" | "pkcs1"): KeyObject | undefined {
  try {
    return createPublicKey({ key, type, format: "der" });
  } catch {
    return undefined;
  }
}

/** kOps wants SPKI bytes under the PKCS#1 label. */
export function parsePublicKey(pem: string): KeyObject {
  const [, label, base64 = ""] = /^-----BEGIN (.+)-----\r?\n([^-]*)^-----END \1-----/m.exec(pem) ?? [];
  if (!label) throw new IssueError("decoding pem public key");
  if (label !== "RSA PUBLIC KEY") throw new IssueError(`unexpected key type "${label}"`);
  const der = Buffer.from(base64, "base64");
  const key = tryKey(der, "spki");
  if (key) return key;
  const cause = tryKey(der, "pkcs1")
    ? "x509: failed to parse public key (use ParsePKCS1PublicKey instead for this key format)"
    : "asn1: structure error";
  throw new IssueError(`parsing key: ${cause}`);
}
