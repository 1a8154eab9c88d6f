import t from "tap";
import { startCluster } from "../../../test/support/sandbox.ts";
import { FakeClock } from "../src/index.ts";
import { ask } from "./clients.ts";

const TTL = "x-aws-ec2-metadata-token-ttl-seconds";
const put = ({ imds }, headers, path = "latest/api/token") => ask(`${imds.url}/${path}`, { method: "PUT", headers });
const get = ({ imds }, token, path) =>
  ask(`${imds.url}/latest/${path}`, { headers: { "x-aws-ec2-metadata-token": token } });
const read = async (machine, path) => get(machine, (await put(machine, { [TTL]: 60 })).text, path);

t.test("tokens are required, expire, and belong to one instance", async (t) => {
  const clock = new FakeClock();
  const { master, worker } = await startCluster(t, { clock });
  t.equal((await put(worker, {})).status, 400);
  t.equal((await put(worker, { [TTL]: 21_601 })).status, 400);
  t.equal((await put(worker, { [TTL]: 60, "x-forwarded-for": "10.0.0.1" })).status, 403);
  t.equal((await put(worker, { [TTL]: 60 }, "2021-07-15/api/token")).status, 403);
  const [short, long] = [(await put(worker, { [TTL]: 1 })).text, (await put(worker, { [TTL]: 60 })).text];
  const status = async (machine, token) => (await get(machine, token, "meta-data/instance-id")).status;
  t.same([await status(worker, short), await status(worker, ""), await status(master, short)], [200, 401, 401]);
  await clock.advance(1000);
  t.same([await status(worker, short), await status(worker, long)], [401, 200]);
  worker.imds.revokeTokens();
  t.equal(await status(worker, long), 401);
});

t.test("items follow the instance", async (t) => {
  const { sandbox, worker } = await startCluster(t, {}, { dhcpDomain: "corp.example" });
  t.equal((await read(worker, "meta-data/local-hostname")).text, `${worker.id}.corp.example`);
  const mac = (await read(worker, "meta-data/network/interfaces/macs/")).text;
  t.equal((await read(worker, `meta-data/network/interfaces/macs/${mac}vpc-id`)).text, sandbox.cloud.vpcId);
  t.equal((await read(worker, "user-data")).status, 404);
  worker.instance.userData = Buffer.of(0x1f, 0x8b);
  t.same((await read(worker, "user-data")).bytes, Buffer.of(0x1f, 0x8b));
});

t.test("credentials can be late, and rotate before they expire", async (t) => {
  const clock = new FakeClock();
  const { worker } = await startCluster(t, { clock });
  const path = "meta-data/iam/security-credentials/";
  worker.imds.hasCredentials = false;
  t.equal((await read(worker, path)).status, 404);
  worker.imds.hasCredentials = true;
  const key = async () => JSON.parse((await read(worker, path + (await read(worker, path)).text)).text).AccessKeyId;
  const first = await key();
  t.equal(await key(), first);
  await clock.advance(6 * 3_600_000 - 60_000);
  t.not(await key(), first);
});
