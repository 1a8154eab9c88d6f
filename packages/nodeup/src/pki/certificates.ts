import { createPrivateKey, X509Certificate } from "node:crypto";
import { errorMessage } from "@nodeboot/daemon";
import type { CertificateName } from "../plan/task.ts";

/** Both in PEM. */
export interface Credential {
  readonly certificate: string;
  readonly key: string;
}

export interface Expectation {
  readonly name: CertificateName;
  readonly nodeName: string;
  readonly caBundle: string;
  readonly now: number;
}

const COMMON_NAMES: Record<CertificateName, (nodeName: string) => string> = {
  kubelet: (nodeName) => `system:node:${nodeName}`,
  "kubelet-server": (nodeName) => nodeName,
  "kube-proxy": () => "system:kube-proxy",
  "kube-router": () => "system:kube-router",
  "etcd-client-cilium": () => "cilium",
};

export function certificatesIn(bundle: string): string[] {
  return bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
}

export function commonName(certificate: X509Certificate): string | undefined {
  return /^CN=(.*)$/m.exec(certificate.subject)?.[1];
}

export function expiryOf({ certificate }: Credential): number {
  return Date.parse(new X509Certificate(certificate).validTo);
}

/**
 * Why a credential must not be used, or undefined when it may. A start in the future is no fault:
 * that is a slow clock here, and a new certificate would be no better.
 */
export function credentialFault(
  credential: Credential,
  { name, nodeName, caBundle, now }: Expectation,
): string | undefined {
  try {
    const certificate = new X509Certificate(credential.certificate);
    if (!certificate.checkPrivateKey(createPrivateKey(credential.key))) return "is not for this node's key";
    const signedBy = (ca: X509Certificate): boolean => certificate.checkIssued(ca) && certificate.verify(ca.publicKey);
    if (!certificatesIn(caBundle).some((pem) => signedBy(new X509Certificate(pem))))
      return "is not signed by the cluster's CA";
    const [actual, wanted] = [commonName(certificate), COMMON_NAMES[name](nodeName)];
    if (actual !== wanted) return `names "${actual}", not "${wanted}"`;
    return expiryOf(credential) <= now ? `expired on ${certificate.validTo}` : undefined;
  } catch (error) {
    return `cannot be read: ${errorMessage(error)}`;
  }
}
