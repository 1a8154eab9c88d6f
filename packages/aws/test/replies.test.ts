import { Readable } from "node:stream";
import { ec2Api, listInstances } from "@nodeboot/aws";
import { systemClock } from "@nodeboot/daemon";
import t from "tap";
import { sdkTransport } from "../src/transport.ts";

const signal = new AbortController().signal;
const credentials = { get: async () => ({ accessKeyId: "id", secretAccessKey: "secret" }) };
process.env.AWS_ENDPOINT_URL = "http://127.0.0.1:9";

/** A way out that gives these replies in turn, and opens no socket. */
const replying = (...replies) => ({
  async request() {
    const [statusCode, text] = replies.shift();
    return { statusCode, headers: {}, body: Readable.from([Buffer.from(text)]) };
  },
});
const list = (...replies) =>
  listInstances(
    ec2Api({ region: "us-east-1", credentials, egress: replying(...replies), clock: systemClock }),
    {},
    signal,
  );
const page = (id, more = "") => [
  200,
  `<R><reservationSet><item><instancesSet><item><instanceId>${id}</instanceId></item></instancesSet></item></reservationSet>${more}</R>`,
];
const first = page("i-1", "<nextToken>next</nextToken>");

t.test("a listing has every page, or fails", async (t) => {
  t.same(await list(first, page("i-2")), [{ InstanceId: "i-1" }, { InstanceId: "i-2" }]);
  await t.rejects(list(first, [500, "upstream <broke"]), { code: "AWS_FAILED", message: /status 500/, cheap: false });
});

t.test("a malformed 200 is not taken for silence", async (t) => {
  await t.rejects(list([200, "<R><reserv"]), { code: "AWS_FAILED", message: /status 200 .* cannot be read/ });
});

t.test("only a success is streamed", async (t) => {
  const transport = sdkTransport(replying([200, "object"], [404, "error"]), () => {}, { stream: true });
  const request = { method: "GET", protocol: "http:", hostname: "127.0.0.1", path: "/", headers: {} };
  const body = async () => (await transport.handle(request, { abortSignal: signal })).response.body;
  t.type(await body(), Readable);
  t.type(await body(), Buffer);
});
