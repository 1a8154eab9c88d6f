import { createHash } from "node:crypto";
import type { SignedRequest } from "../cloud/sigv4.ts";

const PREFIX = "x-aws-sts ";
const STS_BODY = Buffer.from("Action=GetCallerIdentity&Version=2011-06-15");

function isHeaderMap(value: unknown): value is Record<string, string[]> {
  const isTexts = (values: unknown): boolean => Array.isArray(values) && values.every((v) => typeof v === "string");
  return typeof value === "object" && value !== null && Object.values(value).every(isTexts);
}

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** The request that the controller would replay to STS, or the reason that it would not. */
export function stsRequestOf(token: string | undefined, body: Buffer, stsHost: string): SignedRequest | string {
  if (!token?.startsWith(PREFIX)) return "no x-aws-sts token";
  const encoded = token.slice(PREFIX.length);
  const decoded = Buffer.from(encoded, "base64");
  if (decoded.toString("base64") !== encoded) return "the token is not padded base64";
  const map = parse(decoded.toString());
  if (!isHeaderMap(map)) return "the token is not a JSON map of header arrays";

  // Go finds a header only under its canonical spelling.
  const hash = createHash("sha256").update(body).digest("base64").replace(/=+$/, "");
  if (map["X-Kops-Request-Sha"]?.[0] !== hash) return "incorrect SHA";
  const signed = /, SignedHeaders=([^,]*), /.exec(map.Authorization?.[0] ?? "")?.[1];
  if (!signed?.split(";").includes("x-kops-request-sha")) return "unexpected signed headers value";

  const sent = Object.entries(map).map(([name, values]) => [name.toLowerCase(), values.join(",")] as const);
  const headers = { ...Object.fromEntries(sent), host: stsHost, "content-length": String(STS_BODY.length) };
  return { method: "POST", path: "/", query: new URLSearchParams(), headers, body: STS_BODY };
}
