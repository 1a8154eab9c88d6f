import { createHash, createHmac } from "node:crypto";
import type { Request } from "../serving/http-service.ts";
import type { Cloud, Session } from "./cloud.ts";

export type SignedRequest = Omit<Request, "target">;

export interface Rejection {
  readonly reason: "unsigned" | "unknown-key" | "expired" | "skew" | "mismatch";
  readonly message: string;
}

export interface Scope {
  readonly service: string;
  readonly region: string;
  readonly now: number;
}

const AUTHORIZATION =
  /^AWS4-HMAC-SHA256 Credential=([^/]+)\/(\d{8})\/([^/]+)\/([^/]+)\/aws4_request, ?SignedHeaders=([^,]+), ?Signature=(\w+)$/;
const SKEW_LIMIT_MS = 15 * 60_000;

const sha256 = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex");
const hmac = (key: string | Buffer, data: string): Buffer => createHmac("sha256", key).update(data).digest();
const stampOf = (ms: number): string => new Date(ms).toISOString().replace(/[-:]|\.\d+/g, "");
const encode = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

function canonicalRequest({ method, path, query, headers, body }: SignedRequest, signed: string): string {
  const sorted = new URLSearchParams(query);
  sorted.sort();
  const headerLine = (name: string): string => `${name}:${String(headers[name]).trim().replace(/\s+/g, " ")}\n`;
  return [
    method,
    path.split("/").map(encode).join("/"),
    [...sorted].map(([name, value]) => `${encode(name)}=${encode(value)}`).join("&"),
    signed.split(";").map(headerLine).join(""),
    signed,
    sha256(body),
  ].join("\n");
}

function skewMessage(stamp: string, now: number): string | undefined {
  const [earliest, latest] = [stampOf(now - SKEW_LIMIT_MS), stampOf(now + SKEW_LIMIT_MS)];
  if (stamp < earliest) {
    return `Signature expired: ${stamp} is now earlier than ${earliest} (${stampOf(now)} - 15 min.)`;
  }
  if (stamp > latest) {
    return `Signature not yet current: ${stamp} is still later than ${latest} (${stampOf(now)} + 15 min.)`;
  }
  return undefined;
}

/** Whose key a request names, whether or not the signature holds. */
export function claimedSession(cloud: Cloud, { headers }: SignedRequest): Session | undefined {
  return cloud.sessions.get(AUTHORIZATION.exec(headers.authorization ?? "")?.[1] ?? "");
}

/** Written apart from the SDK's signer, so that the two check each other. */
export function verifySignature(cloud: Cloud, request: SignedRequest, scope: Scope): Session | Rejection {
  const [, key, day = "", region, service, signed = "", signature] =
    AUTHORIZATION.exec(request.headers.authorization ?? "") ?? [];
  if (!key) return { reason: "unsigned", message: "Request is missing Authentication Token" };

  const session = claimedSession(cloud, request);
  if (!session || session.credentials.sessionToken !== request.headers["x-amz-security-token"]) {
    return { reason: "unknown-key", message: "The security token included in the request is invalid." };
  }
  if (session.credentials.expiration.getTime() <= cloud.now()) {
    return { reason: "expired", message: "The security token included in the request is expired" };
  }

  const mismatch = (message: string): Rejection => ({ reason: "mismatch", message });
  const stamp = String(request.headers["x-amz-date"]);
  if (region !== scope.region) return mismatch("Credential should be scoped to a valid region. ");
  if (service !== scope.service)
    return mismatch(`Credential should be scoped to correct service: '${scope.service}'. `);
  if (!signed.split(";").includes("host")) return mismatch("'Host' must be a 'SignedHeader' in the AWS Authorization.");
  if (!stamp.startsWith(`${day}T`)) return mismatch("Date in Credential scope does not match YYYYMMDD from the date.");
  const skew = skewMessage(stamp, scope.now);
  if (skew) return { reason: "skew", message: skew };

  const steps = [day, region, service, "aws4_request"];
  const signingKey = steps.reduce<string | Buffer>(hmac, `AWS4${session.credentials.secretAccessKey}`);
  const text = ["AWS4-HMAC-SHA256", stamp, steps.join("/"), sha256(canonicalRequest(request, signed))].join("\n");
  if (hmac(signingKey, text).toString("hex") === signature) return session;
  return mismatch(
    "The request signature we calculated does not match the signature you provided. " +
      "Check your AWS Secret Access Key and signing method. Consult the service documentation for details.",
  );
}
