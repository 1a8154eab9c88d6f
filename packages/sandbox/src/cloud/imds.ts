import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { type Exchange, HttpService, plainRefusal, type Reply, type Request } from "../serving/http-service.ts";
import type { Call, Effect } from "../serving/service.ts";
import type { Cloud, Credentials, Session } from "./cloud.ts";
import type { Instance } from "./instance.ts";
import { type Items, lookUp, metadataItems } from "./metadata.ts";

const TTL_HEADER = "x-aws-ec2-metadata-token-ttl-seconds";
const LONGEST_TTL_S = 21_600;
const CREDENTIALS_PATH = "meta-data/iam/security-credentials";
const ROTATE_EARLY_MS = 5 * 60_000;

/** One instance's IMDSv2. A call's action is its path below `/latest/`, such as `api/token`. */
export class ImdsServer extends HttpService {
  /** Further items, or replacements, by path below `/latest/`. Undefined removes one. */
  readonly items: Items = {};
  /** Every token handed out, with its expiry. */
  readonly tokens = new Map<string, number>();
  /** False models credentials that lag at boot. */
  hasCredentials = true;
  credentialLifetimeMs = 6 * 3_600_000;
  readonly #cloud: Cloud;
  readonly #instance: Instance;
  #session: Session | undefined;
  #stuck = false;

  constructor(cloud: Cloud, instance: Instance) {
    super(cloud.clock);
    this.#cloud = cloud;
    this.#instance = instance;
  }

  /** What it serves now. They rotate shortly before they expire. */
  get credentials(): Credentials {
    const session = this.#session;
    if (session?.role !== this.#instance.role) return this.rotateCredentials();
    const fresh = session.credentials.expiration.getTime() - this.now() > ROTATE_EARLY_MS;
    return fresh || this.#stuck ? session.credentials : this.rotateCredentials();
  }

  /** Earlier credentials stay valid until they expire. */
  rotateCredentials(): Credentials {
    this.#stuck = false;
    this.#session = this.#cloud.openSession(this.#instance, this.credentialLifetimeMs);
    return this.#session.credentials;
  }

  /** AWS refuses all credentials served so far, and IMDS serves the last of them until `rotateCredentials`. */
  expireCredentials(): void {
    const past = new Date(this.now() - 1000);
    this.credentials.expiration = past;
    for (const { instance, credentials } of this.#cloud.sessions.values()) {
      if (instance === this.#instance) credentials.expiration = past;
    }
    this.#stuck = true;
  }

  revokeTokens(): void {
    for (const token of this.tokens.keys()) this.tokens.set(token, -Infinity);
  }

  protected override now(): number {
    return this.#cloud.now();
  }

  protected receive(request: Request): Exchange<Call, Effect> {
    const action = request.path.replace(/^\/latest\//, "");
    return {
      call: { at: this.clock.now(), action, instance: this.#instance.id },
      answer: () => (request.method === "PUT" ? this.#newToken(action, request) : this.#read(action, request)),
    };
  }

  #newToken(path: string, { headers }: Request): Reply {
    if (path !== "api/token" || headers["x-forwarded-for"] !== undefined) return plainRefusal({ status: 403 });
    const ttl = Number(headers[TTL_HEADER]);
    if (!Number.isInteger(ttl) || ttl < 1 || ttl > LONGEST_TTL_S) return plainRefusal({ status: 400 });
    const token = `AQAE${randomBytes(37).toString("base64url")}==`;
    this.tokens.set(token, this.clock.monotonic() + ttl * 1000);
    return { status: 200, headers: { [TTL_HEADER]: ttl }, body: token };
  }

  #read(path: string, { method, headers }: Request): Reply {
    if (path === "api/token" || (method !== "GET" && method !== "HEAD")) return plainRefusal({ status: 405 });
    const expiry = this.tokens.get(String(headers["x-aws-ec2-metadata-token"])) ?? -Infinity;
    if (expiry <= this.clock.monotonic()) return plainRefusal({ status: 401 });
    const item = lookUp({ ...metadataItems(this.#cloud, this.#instance), ...this.#roleItems(), ...this.items }, path);
    if (item === undefined) return plainRefusal({ status: 404 });
    if (typeof item === "string") return { status: 200, headers: { "content-type": "text/plain" }, body: item };
    return { status: 200, headers: { "content-length": item.length }, body: () => Readable.from(item) };
  }

  #roleItems(): Items {
    if (!this.hasCredentials) return {};
    const { accessKeyId, secretAccessKey, sessionToken, expiration } = this.credentials;
    const seconds = (date: Date): string => date.toISOString().replace(/\.\d+/, "");
    const document = {
      Code: "Success",
      LastUpdated: seconds(new Date(expiration.getTime() - this.credentialLifetimeMs)),
      Type: "AWS-HMAC",
      AccessKeyId: accessKeyId,
      SecretAccessKey: secretAccessKey,
      Token: sessionToken,
      Expiration: seconds(expiration),
    };
    return { [`${CREDENTIALS_PATH}/${this.#instance.role.name}`]: JSON.stringify(document, null, 2) };
  }
}
