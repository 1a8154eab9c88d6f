import { createSocket } from "node:dgram";
import { once } from "node:events";
import { Nameservers } from "@nodeboot/daemon";
import t from "tap";
import { NetworkSettings } from "../src/network-settings.ts";

/** Answers every query with this response code, and with 10.0.0.1 when that is 0. */
async function nameserver(t, code) {
  const socket = createSocket("udp4").on("message", (query, { port, address }) => {
    const header = [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, code ? 0 : 1, 0, 0, 0, 0];
    const answer = code ? [] : [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 1, 0, 4, 10, 0, 0, 1];
    socket.send(Buffer.from([...header, ...query.subarray(12, query.indexOf(0, 12) + 5), ...answer]), port, address);
  });
  t.teardown(() => void socket.close());
  await once(socket.bind(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${socket.address().port}`;
}

t.test("SERVFAIL and REFUSED pass the question on, and NXDOMAIN is an answer", async (t) => {
  const [sound, servfail, nxdomain, refused] = await Promise.all([0, 2, 3, 5].map((code) => nameserver(t, code)));
  t.same(await new Nameservers([servfail, refused, sound]).resolve4("a.test"), ["10.0.0.1"]);
  await t.rejects(new Nameservers([nxdomain, sound]).resolve4("a.test"), { code: "ENOTFOUND" });
  await t.rejects(new Nameservers([refused, servfail]).resolve4("a.test"), { code: "ESERVFAIL" });
});

for (const [what, env, files, expected] of [
  ["a person's own setting stands", { https_proxy: "mine" }, ["https_proxy=a"], "mine"],
  ["so does an empty one", { https_proxy: "" }, ["https_proxy=a"], ""],
  ["the file fills in", {}, ["PATH=/bin\n# https_proxy=b\nhttps_proxy='a'\n"], "a"],
  ["a unit's old copy yields", { https_proxy: "old", INVOCATION_ID: "1" }, ["https_proxy=a"], "a"],
  ["an edit counts, in any case", { HTTPS_PROXY: "a" }, ["HTTPS_PROXY=a", "https_proxy=b\r\n"], "b"],
  ["a removal counts", { https_proxy: "a" }, ["https_proxy=a", undefined], undefined],
]) {
  t.test(`/etc/environment: ${what}`, async (t) => {
    let file = files[0];
    const settings = new NetworkSettings(env, async () => file);
    file = files.at(-1);
    const { HTTPS_PROXY, https_proxy } = (await settings.current()).env;
    t.equal(HTTPS_PROXY ?? https_proxy, expected);
  });
}
