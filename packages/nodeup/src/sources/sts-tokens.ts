import { createHash } from "node:crypto";
import { parse, stringify } from "node:querystring";
import { Sha256 } from "@smithy/core/checksum";
import { SignatureV4 } from "@smithy/signature-v4";

const STS_BODY = "Action=GetCallerIdentity&Version=2011-06-15";

export interface SigningInput {
  readonly credentials: { accessKeyId: string; secretAccessKey: string; sessionToken: string };
  readonly region: string;
  /** The one to which the controller will replay it, or which the authenticator allows. */
  readonly stsHost: string;
  readonly time: Date;
}

function signerFor(credentials: SigningInput["credentials"], region: string): SignatureV4 {
  return new SignatureV4({ service: "sts", region, credentials, sha256: Sha256, applyChecksum: false });
}

/** The Authorization header for `body`: the headers of a signed STS request, which the controller replays. */
export async function signToken(body: string, { credentials, region, stsHost, time }: SigningInput): Promise<string> {
  const { headers } = await signerFor(credentials, region).sign(
    {
      method: "POST",
      protocol: "https:",
      hostname: stsHost,
      path: "/",
      body: STS_BODY,
      headers: {
        host: stsHost,
        "content-length": String(STS_BODY.length),
        "content-type": "application/x-www-form-urlencoded; charset=utf-8",
        "x-kops-request-sha": createHash("sha256").update(body).digest("base64").replace(/=+$/, ""),
      },
    },
    { signingDate: time },
  );
  // The controller reads these from a Go header map, which knows only this spelling.
  const sent = ["Authorization", "Content-Type", "X-Amz-Date", "X-Amz-Security-Token", "X-Kops-Request-Sha"]
    .map((name) => [name, [headers[name.toLowerCase()]]] as const)
    .filter(([, [value]]) => value);
  return `x-aws-sts ${Buffer.from(JSON.stringify(Object.fromEntries(sent))).toString("base64")}`;
}

/** The bearer token of aws-iam-authenticator: the URL of the same request, signed for one cluster. */
export async function signBearerToken(
  cluster: string,
  { credentials, region, stsHost, time }: SigningInput,
): Promise<string> {
  const request = {
    method: "GET",
    protocol: "https:",
    hostname: stsHost,
    path: "/",
    query: parse(STS_BODY) as Record<string, string>,
  };
  const { query = {} } = await signerFor(credentials, region).presign(
    { ...request, headers: { host: stsHost, "x-k8s-aws-id": cluster } },
    { signingDate: time, expiresIn: 60 },
  );
  const { "X-Amz-Signature": signature, ...signed } = query;
  const sorted = Object.entries(signed).sort(([a], [b]) => (a < b ? -1 : 1));
  const url = `https://${stsHost}/?${stringify({ ...Object.fromEntries(sorted), "X-Amz-Signature": signature })}`;
  return `k8s-aws-v1.${Buffer.from(url).toString("base64url")}`;
}
