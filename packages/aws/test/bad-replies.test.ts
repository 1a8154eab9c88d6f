import { once } from "node:events";
import { createServer } from "node:http";
import { Imds, readIdentity } from "@nodeboot/aws";
import { Egress, MiB } from "@nodeboot/daemon";
import { FakeClock } from "@nodeboot/sandbox";
import t from "tap";
import { sdkTransport } from "../src/transport.ts";

const { signal } = new AbortController();
const IDENTITY = { instanceId: "i-1", instanceType: "t3.nano", region: "r", availabilityZone: "ra", accountId: "1" };

async function serve(t, answer) {
  const server = createServer(({ method }, reply) => reply.end(answer(method))).listen(0, "127.0.0.1");
  t.teardown(() => void server.close().closeAllConnections());
  await once(server, "listening");
  return server.address().port;
}

for (const [what, method, body] of [
  ["an oversize token", "PUT", "a".repeat(2 * MiB)],
  ["a page for a token", "PUT", "<html>\n</html>"],
  ["an oversize document", "GET", "a".repeat(2 * MiB)],
  ["a document without a region", "GET", JSON.stringify({ ...IDENTITY, region: "" })],
]) {
  t.test(`${what} from IMDS is retried and does not stick`, async (t) => {
    const bad = { [method]: [body] };
    const port = await serve(t, (asked) => bad[asked]?.pop() ?? (asked === "PUT" ? "token" : JSON.stringify(IDENTITY)));
    const imds = new Imds(`http://127.0.0.1:${port}`, new FakeClock());
    await t.rejects(readIdentity(imds, signal), { code: "IMDS_BAD_REPLY", retryable: true });
    t.match(await readIdentity(imds, signal), IDENTITY);
  });
}

t.test("an oversize reply from AWS is retried", async (t) => {
  const port = await serve(t, () => Buffer.alloc(17 * MiB));
  const request = { method: "GET", protocol: "http:", hostname: "127.0.0.1", port, path: "/", headers: {} };
  const reply = sdkTransport(new Egress({}), () => {}).handle(request, { abortSignal: signal });
  await t.rejects(reply, { code: "TOO_LARGE", retryable: true });
});
