import { Readable } from "node:stream";
import { systemClock } from "@nodeboot/daemon";
import t from "tap";
import { S3Reader } from "../src/index.ts";

const signal = new AbortController().signal;
const OBJECT = { bucket: "state", key: "a/b" };
const ROLE = { accessKeyId: "ROLE", secretAccessKey: "secret", sessionToken: "token" };
const error = (status, code, headers = {}) => [status, `<Error><Code>${code}</Code></Error>`, headers];

/** Its way out is a function, so no request leaves the process. */
function reader({ region = "us-west-2", env = {}, answer = () => [200, "body"] } = {}) {
  const sent = [];
  const request = async (url, { headers }) => {
    const [, key, scope] = /Credential=(\w+)\/\d+\/([^/]+)/.exec(headers.authorization);
    sent.push({ url: url.origin + url.pathname, key, region: scope, token: headers["x-amz-security-token"] });
    const [statusCode, body, replyHeaders = {}] = answer(sent.at(-1));
    return { statusCode, headers: replyHeaders, body: Readable.from([Buffer.from(body)]) };
  };
  const credentials = { get: async () => ROLE, forget() {} };
  return { sent, s3: new S3Reader({ region, credentials, egress: { request }, clock: systemClock }, env) };
}

t.test("hosts are dual-stack unless an endpoint is set, and dotted names go in the path", async (t) => {
  for (const [settings, bucket, url] of [
    [{}, "state", "https://state.s3.dualstack.us-west-2.amazonaws.com/a/b"],
    [{}, "my.state", "https://s3.dualstack.us-west-2.amazonaws.com/my.state/a/b"],
    [{ region: "cn-north-1" }, "state", "https://state.s3.dualstack.cn-north-1.amazonaws.com.cn/a/b"],
    [
      { env: { AWS_ENDPOINT_URL: "http://a.test", AWS_ENDPOINT_URL_S3: "http://b.test" } },
      "state",
      "http://state.b.test/a/b",
    ],
  ]) {
    const { s3, sent } = reader(settings);
    t.equal(String(await s3.getObject({ ...OBJECT, bucket }, 4, signal)), "body");
    t.equal(sent[0].url, url);
  }
});

t.test("a store of S3_ENDPOINT gets its own keys and never the role's", async (t) => {
  const env = {
    S3_ENDPOINT: "http://store.test",
    S3_REGION: "lab",
    S3_ACCESS_KEY_ID: "OWN",
    S3_SECRET_ACCESS_KEY: "s",
  };
  const { s3, sent } = reader({ env });
  await s3.getObject(OBJECT, 4, signal);
  t.strictSame(sent, [{ url: "http://store.test/state/a/b", key: "OWN", region: "lab", token: undefined }]);
  await t.rejects(reader({ env: { ...env, S3_ACCESS_KEY_ID: "" } }).s3.getObject(OBJECT, 4, signal), /must be set/);
});

t.test("reads side by side learn a bucket's region once", async (t) => {
  for (const [status, code] of [
    [301, "PermanentRedirect"],
    [400, "AuthorizationHeaderMalformed"],
  ]) {
    const moved = error(status, code, { "x-amz-bucket-region": "eu-west-1" });
    const { s3, sent } = reader({ answer: ({ region }) => (region === "eu-west-1" ? [200, "body"] : moved) });
    await Promise.all([1, 2, 3].map(() => s3.getObject(OBJECT, 4, signal)));
    t.same(
      sent.map(({ region }) => region),
      ["us-west-2", "eu-west-1", "eu-west-1", "eu-west-1"],
    );
  }
});

t.test("only NoSuchKey means absent", async (t) => {
  const get = (reply) => reader({ answer: () => reply }).s3.getObject(OBJECT, 4, signal);
  t.equal(await get(error(404, "NoSuchKey")), undefined);
  await t.rejects(get(error(404, "NoSuchBucket")), { code: "AWS_FAILED" });
  await t.rejects(get([404, ""]), { code: "AWS_FAILED" });
  await t.rejects(get(error(503, "SlowDown")), { code: "AWS_THROTTLED" });
  await t.rejects(get(error(403, "AccessDenied")), { code: "AWS_DENIED", hint: /arn:aws:s3:::state\/a\/b/ });
  await t.rejects(get([200, "too long"]), { code: "TOO_LARGE" });
});
