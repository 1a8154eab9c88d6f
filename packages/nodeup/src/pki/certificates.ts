import { createPrivateKey, X509Certificate } from "node:crypto";
import { errorMessage } from "@nodeboot/daemon";

/** Both in PEM. */
export interface Credential {
  readonly certificate: string;
  readonly key: string;
}

export type Credentials = Readonly<Record<string, Credential>>;

export interface SignerName {
  /** The keyset, such as `kubernetes-ca`, and the id of its keypair. */
  readonly signer: string;
  readonly keypairId: string;
  /** That keypair's certificate on a node that signs for itself, and otherwise a bundle that holds it. */
  readonly caBundle: string;
}

export interface CertificateRequest extends SignerName {
  /** By which tasks, the saved state and kops-controller know it. */
  readonly name: string;
  readonly commonName: string;
  readonly organization?: string;
  /** The host names and addresses of a server. A client has none. */
  readonly serves?: readonly string[];
  readonly needsRsa?: boolean | undefined;
}

export function isKeyOf(certificate: string, key: string | undefined): key is string {
  try {
    return new X509Certificate(certificate).checkPrivateKey(createPrivateKey(key ?? ""));
  } catch {
    return false;
  }
}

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
  { commonName: wanted, caBundle, needsRsa }: Pick<CertificateRequest, "commonName" | "caBundle" | "needsRsa">,
  now: number,
): string | undefined {
  try {
    const certificate = new X509Certificate(credential.certificate);
    if (!certificate.checkPrivateKey(createPrivateKey(credential.key))) return "is not for this node's key";
    const signedBy = (ca: X509Certificate): boolean => certificate.checkIssued(ca) && certificate.verify(ca.publicKey);
    if (!certificatesIn(caBundle).some((pem) => signedBy(new X509Certificate(pem))))
      return "is not signed by the cluster's CA";
    if (needsRsa && certificate.publicKey.asymmetricKeyType !== "rsa")
      return "has no RSA key, which the cipher suites need";
    const actual = commonName(certificate);
    if (actual !== wanted) return `names "${actual}", not "${wanted}"`;
    return expiryOf(credential) <= now ? `expired on ${certificate.validTo}` : undefined;
  } catch (error) {
    return `cannot be read: ${errorMessage(error)}`;
  }
}
