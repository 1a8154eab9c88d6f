import { unescape } from "node:querystring";
import { type Asset, type AssetCall, type AssetEffect, AssetServer } from "../assets/server.ts";
import type { Cloud } from "../cloud/cloud.ts";
import type { Role } from "../cloud/role.ts";
import { claimedSession, verifySignature } from "../cloud/sigv4.ts";
import type { Exchange, Reply, Request } from "../serving/http-service.ts";
import { renderXml } from "./protocol.ts";

export interface Bucket {
  readonly region: string;
  /** The key prefix that each role may read. Others are denied. */
  readonly readers: Map<Role, string>;
  /** Whether readers have s3:ListBucket, without which a missing key is denied. */
  listable: boolean;
}

const REJECTIONS = {
  unsigned: [403, "AccessDenied"],
  "unknown-key": [403, "InvalidAccessKeyId"],
  expired: [400, "ExpiredToken"],
  skew: [403, "RequestTimeTooSkewed"],
  mismatch: [403, "SignatureDoesNotMatch"],
} as const;

function failure(status: number, code: string, headers: Reply["headers"] = {}): Reply {
  const body = renderXml({ Error: { Code: code, Message: code } });
  return { status, code, headers: { "content-type": "application/xml", ...headers }, body };
}

/**
 * GetObject in path style. A call's action is `/BUCKET/KEY`, and the faults are those of a download site.
 * One address stands for every region's, so the signature tells which was meant.
 */
export class S3Server extends AssetServer {
  readonly #cloud: Cloud;
  readonly #buckets = new Map<string, Bucket>();

  constructor(cloud: Cloud) {
    super(cloud.clock);
    this.#cloud = cloud;
  }

  addBucket(name: string, readers: readonly Role[], region: string = this.#cloud.region): Bucket {
    const bucket = { region, readers: new Map(readers.map((role) => [role, ""])), listable: true };
    this.#buckets.set(name, bucket);
    return bucket;
  }

  put(bucket: string, key: string, content: string | Buffer): Asset {
    const asset = this.add(`/${bucket}/${key}`, content);
    const url = `s3://${bucket}/${key.split("/").map(encodeURIComponent).join("/")}`;
    return { ...asset, url, reference: `${asset.sha256}@${url}` };
  }

  protected override now(): number {
    return this.#cloud.now();
  }

  protected override receive(request: Request): Exchange<AssetCall, AssetEffect> {
    const path = unescape(request.path);
    const [, name = "", key = ""] = /^\/([^/]*)\/?(.*)$/s.exec(path) ?? [];
    const download = super.receive({ ...request, path });
    const bucket = this.#buckets.get(name);
    return {
      call: Object.assign(download.call, { instance: claimedSession(this.#cloud, request)?.instance.id }),
      refuse: ({ status = 500, code = "InternalError" }) => failure(status, code),
      answer: async (fault) => {
        if (!bucket) return failure(404, "NoSuchBucket");
        const reply = this.#refusal(request, bucket, key) ?? (await download.answer(fault));
        if (reply.status === 416) return failure(416, "InvalidRange");
        if (reply.status !== 404) return reply;
        return bucket.listable ? failure(404, "NoSuchKey") : failure(403, "AccessDenied");
      },
    };
  }

  #refusal(request: Request, bucket: Bucket, key: string): Reply | undefined {
    const { authorization = "" } = request.headers;
    const region = /\/([^/]+)\/s3\/aws4_request/.exec(authorization)?.[1] ?? bucket.region;
    // S3 alone signs a path that is encoded once.
    const signed = { ...request, path: unescape(request.path) };
    const caller = verifySignature(this.#cloud, signed, { service: "s3", region, now: this.now() });
    if ("reason" in caller) return failure(REJECTIONS[caller.reason][0], REJECTIONS[caller.reason][1]);
    if (!request.headers["x-amz-content-sha256"]) return failure(400, "InvalidRequest");
    if (region !== bucket.region) return failure(301, "PermanentRedirect", { "x-amz-bucket-region": bucket.region });
    const prefix = bucket.readers.get(caller.role);
    const allowed = request.method === "GET" && key !== "" && prefix !== undefined && key.startsWith(prefix);
    return allowed ? undefined : failure(403, "AccessDenied");
  }
}
