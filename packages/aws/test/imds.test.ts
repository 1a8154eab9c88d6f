import { Imds, imdsEndpoint, InstanceCredentials, partitionOf, stsHost } from "@nodeboot/aws";
import { FakeClock } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../../../test/support/sandbox.ts";

const { signal } = new AbortController();

async function setUp(t) {
  const clock = new FakeClock();
  const worker = await (await startSandbox(t, { clock })).addWorker();
  const imds = new Imds(worker.imds.url, clock);
  const id = () => imds.required("meta-data/instance-id", signal);
  return { clock, worker, imds, id, tokens: () => worker.imds.callsTo("api/token").length };
}

t.test("one token serves all callers, and is renewed before it expires and after a 401", async (t) => {
  const { clock, worker, imds, id, tokens } = await setUp(t);
  t.same(await Promise.all([id(), id(), imds.optional("user-data", signal)]), [worker.id, worker.id, undefined]);
  t.equal(tokens(), 1);
  await clock.advance(6 * 3_600_000 - 60_000);
  await id();
  t.equal(tokens(), 2);
  t.notOk(worker.imds.calls.some(({ status }) => status === 401));
  worker.imds.revokeTokens();
  t.equal(await id(), worker.id);
  t.equal(tokens(), 3);
});

t.test("a refused token request never leads to IMDSv1, and does not stick", async (t) => {
  const { worker, id } = await setUp(t);
  for (const status of [403, 404, 405, 429, 503]) {
    worker.imds.inject({ action: "api/token", status, times: 1 });
    await t.rejects(id(), { code: "IMDS_REFUSED", retryable: true });
  }
  t.same(new Set(worker.imds.calls.map(({ action }) => action)), new Set(["api/token"]));
  t.equal(await id(), worker.id);
});

t.test("silence names the hop limit", async (t) => {
  const { clock, worker, id } = await setUp(t);
  worker.imds.inject({ hang: true });
  const failure = id().catch((error) => error);
  await clock.advance(1000);
  t.match(await failure, { code: "IMDS_UNREACHABLE", hint: /hop limit/ });
});

t.test("credentials may be late, are kept, and are read again when forgotten or old", async (t) => {
  const { clock, worker, imds } = await setUp(t);
  const credentials = new InstanceCredentials(imds, clock);
  const key = async () => (await credentials.get(signal)).accessKeyId;
  worker.imds.hasCredentials = false;
  await t.rejects(key(), { code: "CREDENTIALS_MISSING" });
  worker.imds.hasCredentials = true;
  const first = await key();
  const second = worker.imds.rotateCredentials().accessKeyId;
  t.equal(await key(), first);
  credentials.forget();
  t.equal(await key(), second);
  await clock.advance(6 * 3_600_000 - 60_000);
  t.not(await key(), second);
});

t.test("endpoints and partitions", async (t) => {
  t.equal(imdsEndpoint({ AWS_EC2_METADATA_SERVICE_ENDPOINT: "http://127.0.0.1:9/" }), "http://127.0.0.1:9");
  t.throws(() => imdsEndpoint({ AWS_EC2_METADATA_SERVICE_ENDPOINT: "localhost:9" }), { code: "USAGE" });
  t.throws(() => imdsEndpoint({ AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE: "ipx" }), { code: "USAGE" });
  t.same(["cn-north-1", "eusc-de-east-1"].map(stsHost), [
    "sts.cn-north-1.amazonaws.com.cn",
    "sts.eusc-de-east-1.amazonaws.eu",
  ]);
  t.equal(partitionOf("us-gov-west-1"), "aws-us-gov");
});
