import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Egress, systemClock } from "@nodeboot/daemon";
import { RecordingLog } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../../../test/support/sandbox.ts";
import { AssetCache } from "../src/downloads/cache.ts";
import { inParts } from "../src/downloads/parts.ts";

const CONTENT = randomBytes(25 * 2 ** 20 + 17);
const { signal } = new AbortController();
const isPart = ({ range }) => /-\d/.test(range ?? "");
const startOf = ({ range }) => Number(/\d+/.exec(range)?.[0]);

for (const [name, fault, expected] of [
  ["come whole", undefined, (calls) => calls[0].bytesSent < CONTENT.length / 2],
  ["are ignored", { when: isPart, ignoreRange: true }, (calls) => calls[0].bytesSent === CONTENT.length],
  ["are refused", { when: isPart, status: 429 }, (calls) => calls[0].bytesSent === CONTENT.length],
  ["hang", { when: isPart, hang: true }, (calls) => calls[0].bytesSent === CONTENT.length],
  [
    "break off late",
    { when: (call) => isPart(call) && startOf(call) > 18e6, cutAfter: 10 },
    (calls) => !isPart(calls.at(-1)) && startOf(calls.at(-1)) > 10e6,
  ],
  ["hold wrong bytes", { when: isPart, corrupt: true }, (calls) => !calls.at(-1).range],
]) {
  t.test(`a slow download arrives when its parts ${name}`, async (t) => {
    const { assets } = await startSandbox(t);
    const { sha256, url } = assets.add("/kubelet", CONTENT);
    if (fault) assets.inject(fault);
    assets.inject({ bytesPerSecond: 6e6 });
    const cache = new AssetCache({
      directory: t.testdir(),
      egress: new Egress({}),
      clock: systemClock,
      log: new RecordingLog(),
    });
    const path = await cache.fetch({ sha256, urls: [assets.redirect("/latest", url)] }, signal);
    t.ok(readFileSync(path).equals(CONTENT));
    const calls = assets.callsTo("/kubelet");
    t.ok(calls.some(isPart) && expected(calls), "by the expected way", { calls });
    t.notOk(assets.callsTo("/latest").some(isPart), "parts follow no redirect again");
  });
}

t.test("no part is asked for while the disk is the limit", async (t) => {
  const chunks = Array.from({ length: 20 }, () => Buffer.alloc(2 ** 20));
  const asked = [];
  const ask = (range) => (asked.push(range), Promise.reject(new Error("no such part")));
  const whole = { start: 0, total: 20 * 2 ** 20, ask, received() {}, switched() {} };
  let written = 0;
  for await (const { length } of inParts(chunks, whole, signal)) written += await sleep(10, length);
  t.same([asked, written], [[], whole.total]);
});
