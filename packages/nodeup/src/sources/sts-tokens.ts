import { createHash } from "node:crypto";
import { Sha256 } from "@smithy/core/checksum";
import { SignatureV4 } from "@smithy/signature-v4";

const STS_BODY = "Action=GetCallerIdentity&Version=2011-06-15";

export interface SigningInput {
  readonly credentials: { accessKeyId: string; secretAccessKey: string; sessionToken: string };
  readonly region: string;
  /** The token names no host, so this must be the one to which the controller will replay it. */
  readonly stsHost: string;
  readonly time: Date;
}

/** The Authorization header for `body`: the headers of a signed STS request, which the controller replays. */
export async function signToken(body: string, { credentials, region, stsHost, time }: SigningInput): Promise<string> {
  const signer = new SignatureV4({ service: "sts", region, credentials, sha256: Sha256, applyChecksum: false });
  const { headers } = await signer.sign(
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
