import "reflect-metadata";
import { generateKeyPairSync, KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

export interface CertificateRequest {
  readonly commonName: string;
  readonly organization?: string;
  readonly usage: "client" | "server";
  /** DNS names and IP addresses. */
  readonly names?: readonly string[];
  readonly now?: number;
  readonly lifetimeMs?: number;
}

export const HOUR_MS = 3_600_000;
const YEAR_MS = 365 * 24 * HOUR_MS;
const BACKDATE_MS = 48 * HOUR_MS;
const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256", modulusLength: 2048, publicExponent: Uint8Array.of(1, 0, 1) };
const EC = { name: "ECDSA", hash: "SHA-256", namedCurve: "P-256" };

/** Always of one length. A file's size decides whether nodeup reads it, and so the course of a simulated history. */
const serialNumber = (): string => `1${randomBytes(12).toString("hex").slice(1)}`;

const pemOf = (certificate: x509.X509Certificate): string => `${certificate.toString("pem")}\n`;

/** A certificate authority with its own key. */
export class Authority {
  readonly name: string;
  /** PEM. */
  readonly certificate: string;
  /** kOps names a keypair by its serial number, in decimal. */
  readonly keypairId: string;
  readonly #key: webcrypto.CryptoKey;

  private constructor(name: string, certificate: x509.X509Certificate, key: webcrypto.CryptoKey) {
    this.name = name;
    this.certificate = pemOf(certificate);
    this.keypairId = BigInt(`0x${certificate.serialNumber}`).toString();
    this.#key = key;
  }

  /** The private key in PEM, in the form that kOps stores. */
  get key(): string {
    const type = this.#key.algorithm.name === EC.name ? "sec1" : "pkcs1";
    return KeyObject.from(this.#key).export({ type, format: "pem" }).toString();
  }

  /** kOps makes RSA keys. An EC key takes no time to make. */
  static async create(name = "kubernetes-ca", keyType: "rsa" | "ec" = "rsa"): Promise<Authority> {
    const algorithm = keyType === "ec" ? EC : RSA;
    const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
    const certificate = await x509.X509CertificateGenerator.createSelfSigned({
      name: [{ CN: [name] }],
      serialNumber: serialNumber(),
      notBefore: new Date(Date.now() - 10 * YEAR_MS),
      notAfter: new Date(Date.now() + 10 * YEAR_MS),
      keys,
      signingAlgorithm: algorithm,
      extensions: [
        new x509.BasicConstraintsExtension(true, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      ],
    });
    return new Authority(name, certificate, keys.privateKey);
  }

  /** Returns PEM. */
  async issue(publicKey: KeyObject, request: CertificateRequest): Promise<string> {
    const { commonName, organization, usage, names = [], now = Date.now(), lifetimeMs = YEAR_MS } = request;
    const { digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
    const alternatives = names.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value }));
    const certificate = await x509.X509CertificateGenerator.create({
      serialNumber: serialNumber(),
      subject: [...(organization ? [{ O: [organization] }] : []), { CN: [commonName] }],
      issuer: [{ CN: [this.name] }],
      notBefore: new Date(Math.min(now, now + lifetimeMs) - BACKDATE_MS),
      notAfter: new Date(now + lifetimeMs),
      publicKey: new x509.PublicKey(publicKey.export({ type: "spki", format: "der" })),
      signingKey: this.#key,
      signingAlgorithm: this.#key.algorithm.name === EC.name ? EC : RSA,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(usage === "server" ? digitalSignature | keyEncipherment : digitalSignature, true),
        // As Go does. Only this tells OpenSSL which of two CAs with one name is the issuer.
        await x509.AuthorityKeyIdentifierExtension.create(new x509.X509Certificate(this.certificate).publicKey),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[`${usage}Auth`]]),
        ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(alternatives)] : []),
      ],
    });
    return pemOf(certificate);
  }

  /** A new key and its certificate, both PEM. The key is P-256, which takes no time to make. */
  async issueWithKey(request: CertificateRequest): Promise<{ key: string; cert: string }> {
    const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const key = privateKey.export({ type: "pkcs8", format: "pem" }).toString();
    return { key, cert: await this.issue(publicKey, request) };
  }
}
