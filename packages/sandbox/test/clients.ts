import http from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

/** Settings for an SDK client that acts as the machine, and does not retry. */
export const as = (sandbox, machine, region = sandbox.cloud.region) => ({
  endpoint: sandbox.aws.url,
  region,
  credentials: { ...machine.imds.credentials, expiration: undefined },
  maxAttempts: 1,
});

export const open = (url, { body, ...options }: https.RequestOptions & { body?: string } = {}) =>
  new Promise<http.IncomingMessage>((resolve, reject) => {
    const client = url.startsWith("https:") ? https : http;
    client
      .request(url, { agent: false, ...options }, resolve)
      .on("error", reject)
      .end(body);
  });

export async function ask(url, options = {}) {
  const response = await open(url, options);
  const bytes = await buffer(response);
  return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() };
}
