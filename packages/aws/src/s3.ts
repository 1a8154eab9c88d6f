import { Readable } from "node:stream";
import { partition } from "@aws-sdk/core/client";
import { DaemonError, readLimited, tooLarge, untilAborted, withTimeout } from "@nodeboot/daemon";
import { type AwsSettings, loadSdk, renewCredentials } from "./api.ts";
import { AwsError, classifyAwsFailure } from "./aws-error.ts";
import { customStore, hostSettings, type S3Object } from "./s3-settings.ts";
import type { S3Client } from "./sdk/s3.ts";
import { sdkTransport } from "./transport.ts";

const ACTION = "s3:GetObject";
const WHOLE_OBJECT_TIMEOUT_MS = 30_000;

export interface S3Reply {
  /** 206 for a part, and 416 when the object has nothing there. */
  readonly statusCode: number;
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly body: AsyncIterable<Buffer>;
}

interface Sender {
  readonly client: S3Client;
  origin?: string;
}

interface SdkFailure {
  readonly name?: string;
  readonly Region?: string;
  readonly $response?: { readonly statusCode: number; readonly headers: S3Reply["headers"] };
}

/** Reads objects in any region and account. Each call is one attempt, and undefined means only NoSuchKey. */
export class S3Reader {
  readonly #settings: AwsSettings;
  readonly #env: NodeJS.ProcessEnv;
  readonly #senders = new Map<string, Sender>();
  readonly #regions = new Map<string, string>();
  /** Each bucket's first request, which the others wait for so that its region is learnt once. */
  readonly #firsts = new Map<string, Promise<unknown>>();

  constructor(settings: AwsSettings, env: NodeJS.ProcessEnv) {
    this.#settings = settings;
    this.#env = env;
  }

  /** The whole of a small object. */
  async getObject(object: S3Object, limit: number, parent: AbortSignal): Promise<Buffer | undefined> {
    try {
      return await withTimeout(this.#settings.clock, WHOLE_OBJECT_TIMEOUT_MS, parent, async (signal) => {
        const reply = await this.openObject(object, undefined, signal);
        if (Number(reply?.headers["content-length"]) > limit) throw tooLarge(nameOf(object), limit);
        return reply && (await readLimited(reply.body, limit, nameOf(object)));
      });
    } catch (error) {
      parent.throwIfAborted();
      throw explain(object, error, undefined);
    }
  }

  /** An object, or the part that a Range header names. There is no deadline: `signal` ends the request and the body. */
  async openObject(object: S3Object, range: string | undefined, signal: AbortSignal): Promise<S3Reply | undefined> {
    const first = this.#firsts.get(object.bucket);
    if (first) await untilAborted(first, signal);
    const opening = this.#open(object, range, signal, true);
    if (!first) this.#firsts.set(object.bucket, Promise.allSettled([opening]));
    return opening;
  }

  async #open(
    object: S3Object,
    range: string | undefined,
    signal: AbortSignal,
    mayMove: boolean,
  ): Promise<S3Reply | undefined> {
    const { bucket, key } = object;
    const custom = customStore(this.#env);
    const { sdk, credentials } = await loadSdk(() => import("./sdk/s3.ts"), this.#settings);
    const region = this.#regions.get(bucket) ?? custom?.region ?? (await this.#homeRegion(signal));
    // S3's certificate does not cover a host name with more dots.
    const forcePathStyle = custom !== undefined || bucket.includes(".");
    const id = `${region} ${forcePathStyle}`;
    const transport = sdkTransport(this.#settings.egress, (url) => (sender.origin = url.origin), { stream: true });
    const sender: Sender = this.#senders.get(id) ?? {
      client: new sdk.S3Client({
        region,
        forcePathStyle,
        ...hostSettings(this.#env, region),
        credentials: custom?.credentials ?? credentials,
        maxAttempts: 1,
        defaultsMode: "standard",
        // Otherwise the SDK wraps the body in a stream that does not pass a broken connection on.
        responseChecksumValidation: "WHEN_REQUIRED",
        requestHandler: { ...transport } as Record<string, unknown>,
      }),
    };
    this.#senders.set(id, sender);

    try {
      const input = { Bucket: bucket, Key: key, Range: range };
      const output = await sender.client.send(new sdk.GetObjectCommand(input), { abortSignal: signal });
      const headers = {
        "content-length": output.ContentLength?.toString(),
        "content-range": output.ContentRange,
        "content-encoding": output.ContentEncoding,
      };
      return { statusCode: output.$metadata.httpStatusCode ?? 200, headers, body: output.Body as Readable };
    } catch (error) {
      signal.throwIfAborted();
      const { name, $response } = error as SdkFailure;
      if (name === "NoSuchKey") return undefined;
      if (range && $response?.statusCode === 416) return { statusCode: 416, headers: {}, body: Readable.from([]) };
      const actual = regionIn(error as SdkFailure);
      if (mayMove && actual && actual !== region) {
        this.#regions.set(bucket, actual);
        return this.#open(object, range, signal, false);
      }
      const failure = explain(object, error, sender.origin, region);
      if (!(await renewCredentials(failure, sender.client, this.#settings))) this.#senders.delete(id);
      throw failure;
    }
  }

  async #homeRegion(signal: AbortSignal): Promise<string> {
    const { region } = this.#settings;
    return this.#env.AWS_REGION || (typeof region === "string" ? region : region(signal));
  }
}

function nameOf({ bucket, key }: S3Object): string {
  return `s3://${bucket}/${key}`;
}

/** The region that S3 names when it was asked in another. It becomes part of a host name. */
function regionIn({ $response, Region }: SdkFailure): string | undefined {
  if (!$response || ![301, 307, 400].includes($response.statusCode)) return undefined;
  return /^[a-z\d-]{1,40}$/.exec($response.headers["x-amz-bucket-region"] ?? Region ?? "")?.[0];
}

function explain(object: S3Object, error: unknown, origin: string | undefined, region: string = ""): DaemonError {
  if (error instanceof DaemonError) return error;
  const { code, message, hint, awsCode } = classifyAwsFailure(ACTION, error, origin) as AwsError;
  const denied =
    `allow ${ACTION} on arn:${partition(region).name}:s3:::${object.bucket}/${object.key} to the instance's role, ` +
    "and kms:Decrypt on its key; without s3:ListBucket, a missing object is denied too";
  const details = { action: ACTION, awsCode, hint: code === "AWS_DENIED" ? denied : hint };
  return new AwsError(code, `${nameOf(object)}: ${message}`, details);
}
