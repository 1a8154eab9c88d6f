import { randomBytes } from "node:crypto";
import type { Bucket, S3Server } from "../aws/s3.ts";
import type { Role } from "../cloud/role.ts";
import type { Authority } from "../controller/authority.ts";
import { createKeysets, type Keysets, keysetYaml } from "./keysets.ts";

const BUCKET = "sandbox-kops-state";

interface Place {
  readonly s3: S3Server;
  readonly cluster: string;
  readonly ca: Authority;
}

// All sandboxes of a process have one CA, and so one set of keys.
let sharedKeysets: Promise<Keysets> | undefined;

/** One cluster's part of a kOps state store. Paths are relative to `base`. */
export class StateStore {
  readonly base: string;
  readonly bucket: Bucket;
  readonly keysets: Keysets;
  readonly #place: Place;

  private constructor(place: Place, readers: readonly Role[], keysets: Keysets) {
    this.#place = place;
    this.base = `s3://${BUCKET}/${place.cluster}`;
    this.bucket = place.s3.addBucket(BUCKET, readers);
    this.keysets = keysets;
    for (const [name, keyset] of Object.entries(keysets))
      this.put(`pki/private/${name}/keyset.yaml`, keysetYaml(name, keyset));
    for (const name of ["admin", "kube"]) this.putSecret(name, randomBytes(16).toString("hex"));
  }

  static async create(place: Place, readers: readonly Role[]): Promise<StateStore> {
    return new StateStore(place, readers, await (sharedKeysets ??= createKeysets(place.ca)));
  }

  url(path: string): string {
    return `${this.base}/${path}`;
  }

  /** What S3's calls and faults name the object by. */
  action(path: string): string {
    return this.url(path).replace("s3:/", "");
  }

  put(path: string, content: string): void {
    this.#place.s3.put(BUCKET, `${this.#place.cluster}/${path}`, content);
  }

  putSecret(name: string, data: string): void {
    this.put(`secrets/${name}`, JSON.stringify({ Data: Buffer.from(data).toString("base64") }));
  }

  remove(path: string): void {
    this.#place.s3.remove(this.action(path));
  }

  /** All of them, in PEM. */
  privateKeys(): string[] {
    return Object.values(this.keysets).flatMap(({ distrusted, named, newer }) => [
      distrusted.key,
      named.key,
      newer.key,
    ]);
  }
}
