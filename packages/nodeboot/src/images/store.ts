import { AwsError, parseS3Url } from "@nodeboot/aws";
import { classify, usageError } from "@nodeboot/daemon";
import { decode, formatProblem, type Role, roleOf } from "@nodeboot/kops";
import * as z from "zod/mini";
import type { S3Api } from "./aws.ts";

const text = z.optional(z.string());
const CLUSTER = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({ cloudProvider: text, subnets: z.optional(z.array(z.object({ zone: text }))) }),
});
const GROUP = z.object({ spec: z.object({ role: z.string(), image: text }) });

export interface StoredCluster {
  readonly name: string;
  readonly region: string;
  readonly folder: Folder;
}

export interface StoredGroup {
  readonly name: string;
  readonly role: Role;
  /** As the spec has it, which may be a name. */
  readonly image: string | undefined;
}

/** A folder of a state store. Only objects that are asked for by name are read, so never a key or a secret. */
export class Folder {
  readonly #s3: S3Api;
  readonly #bucket: string;
  readonly #prefix: string;
  readonly #signal: AbortSignal;

  constructor(s3: S3Api, { bucket, key }: { bucket: string; key: string }, signal: AbortSignal) {
    this.#s3 = s3;
    this.#bucket = bucket;
    this.#prefix = key.replace(/\/*$/, "/").replace(/^\/$/, "");
    this.#signal = signal;
  }

  get url(): string {
    return `s3://${this.#bucket}/${this.#prefix}`;
  }

  within(name: string): Folder {
    return new Folder(this.#s3, { bucket: this.#bucket, key: this.#prefix + name }, this.#signal);
  }

  async list(): Promise<{ files: string[]; folders: string[] }> {
    const [files, folders]: [string[], string[]] = [[], []];
    const input = { Bucket: this.#bucket, Prefix: this.#prefix, Delimiter: "/" };
    let ContinuationToken: string | undefined;
    do {
      const page = await this.#s3("ListObjectsV2", { ...input, ContinuationToken }, this.#signal);
      for (const { Key = "" } of page.Contents ?? []) files.push(Key.slice(this.#prefix.length));
      for (const { Prefix = "" } of page.CommonPrefixes ?? []) folders.push(Prefix.slice(this.#prefix.length, -1));
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
    return { files: files.filter(Boolean), folders: folders.filter(Boolean) };
  }

  /** Undefined only when S3 says that there is no such object. */
  async read(path: string): Promise<Buffer | undefined> {
    try {
      const { Body } = await this.#s3("GetObject", { Bucket: this.#bucket, Key: this.#prefix + path }, this.#signal);
      return Buffer.from((await Body?.transformToByteArray()) ?? []);
    } catch (error) {
      if (error instanceof AwsError && error.awsCode === "NoSuchKey") return undefined;
      throw classify(error).within(this.url + path);
    }
  }
}

export function placeOfStore(url: string): { bucket: string; key: string } {
  const place = parseS3Url(url);
  if (place?.bucket) return place;
  throw usageError(`${JSON.stringify(url)} is not a state store; give one as s3://BUCKET, as in KOPS_STATE_STORE`);
}

/** Undefined for a folder that holds no cluster, or a cluster of another cloud. */
export async function readCluster(folder: Folder): Promise<StoredCluster | undefined> {
  const cluster = await readManifest(folder, "config", CLUSTER);
  if (!cluster || (cluster.spec.cloudProvider ?? "aws").toLowerCase() !== "aws") return undefined;
  const zones = (cluster.spec.subnets ?? []).map(({ zone }) => zone ?? "");
  const [region] = zones.flatMap((zone) => /^[a-z]+(-[a-z]+)+-\d+/.exec(zone)?.[0] ?? []);
  if (!region) throw new Error(`no subnet in ${folder.url}config has a zone, so the region is not known`);
  return { name: cluster.metadata.name, region, folder };
}

/** Undefined for a bastion, which runs no nodeup. */
export async function readGroup({ folder }: StoredCluster, name: string): Promise<StoredGroup | undefined> {
  const spec = (await readManifest(folder, `instancegroup/${name}`, GROUP))?.spec;
  if (!spec || spec.role.toLowerCase() === "bastion") return undefined;
  const role = roleOf({ InstanceGroupRole: spec.role });
  if (!role) throw new Error(`it has the role ${spec.role}, which nodeboot does not know`);
  return { name, role, image: spec.image };
}

async function readManifest<T>(folder: Folder, path: string, schema: z.ZodMiniType<T>): Promise<T | undefined> {
  const bytes = await folder.read(path);
  const parsed = bytes && decode(schema, bytes.toString());
  if (!parsed || parsed.ok) return parsed?.value;
  const errors = parsed.problems.filter(({ severity }) => severity === "error").map(formatProblem);
  throw new Error(`${folder.url}${path} is not valid: ${errors.join("; ")}`);
}
