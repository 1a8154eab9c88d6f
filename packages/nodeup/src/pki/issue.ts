import { createPrivateKey, createPublicKey, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type { CertificateRequest } from "@nodeboot/plan";
import { BACKDATE_MS } from "./lifetime.ts";

const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };

/** A certificate for `key`, in PEM, as kOps would issue it. */
export async function issueCertificate(
  { commonName, organization, serves, caBundle }: CertificateRequest,
  keys: { readonly subject: string; readonly signer: string },
  { now, lifetimeMs }: { readonly now: number; readonly lifetimeMs: number },
): Promise<string> {
  const x509 = await import("./sdk/x509.ts");
  const issuer = new x509.X509Certificate(caBundle);
  const signer = createPrivateKey(keys.signer);
  const namedCurve = signer.asymmetricKeyDetails?.namedCurve && signer.export({ format: "jwk" }).crv;
  const signingAlgorithm = namedCurve ? { name: "ECDSA", hash: "SHA-256", namedCurve } : RSA;
  const der = signer.export({ type: "pkcs8", format: "der" });
  const { digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  const names = [...new Set(serves)].map((value) => ({
    type: isIP(value) ? ("ip" as const) : ("dns" as const),
    value,
  }));
  // Only this tells which of two CAs with one name is the issuer.
  const keyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `1${randomBytes(16).toString("hex").slice(1)}`,
    subject: [...(organization ? [{ O: [organization] }] : []), { CN: [commonName] }],
    issuer: issuer.subjectName,
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(now + lifetimeMs),
    publicKey: new x509.PublicKey(createPublicKey(keys.subject).export({ type: "spki", format: "der" })),
    signingKey: await webcrypto.subtle.importKey("pkcs8", der, signingAlgorithm, false, ["sign"]),
    signingAlgorithm,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(serves ? digitalSignature | keyEncipherment : digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([
        serves ? x509.ExtendedKeyUsage.serverAuth : x509.ExtendedKeyUsage.clientAuth,
      ]),
      ...(keyId ? [new x509.AuthorityKeyIdentifierExtension(keyId)] : []),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}
