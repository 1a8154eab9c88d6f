import { generateKeyPair } from "node:crypto";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";
import pLimit from "p-limit";

export interface KeyPair {
  /** SPKI under the label `RSA PUBLIC KEY`: wrong by the standards, and the only form that the controller reads. */
  readonly publicKey: string;
  readonly privateKey: string;
}

/** Makes keys ahead of need, because they take longer than anything else before the certificate request. */
export class KeyPool {
  readonly #ready: Promise<KeyPair>[] = [];
  // One core is left for the rest of the start, until something waits for a key.
  readonly #slot = pLimit(Math.max(1, availableParallelism() - 1));

  prepare(count: number): void {
    while (this.#ready.length < count) this.#ready.push(this.#slot(generate));
  }

  take(): Promise<KeyPair> {
    this.#slot.concurrency = Infinity;
    return this.#ready.shift() ?? generate();
  }
}

// RSA, because a cluster may allow only RSA cipher suites.
async function generate(): Promise<KeyPair> {
  const { publicKey, privateKey } = await promisify(generateKeyPair)("rsa", {
    modulusLength: 2048,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs1", format: "pem" },
  });
  return { publicKey: publicKey.replaceAll(" PUBLIC KEY-", " RSA PUBLIC KEY-"), privateKey };
}
