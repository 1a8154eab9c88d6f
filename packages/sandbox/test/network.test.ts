import { randomBytes } from "node:crypto";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import t from "tap";
import { Parser } from "tar";
import { startSandbox } from "../../../test/support/sandbox.ts";
import { tarGz, until } from "../src/index.ts";
import { ask, open } from "./clients.ts";

t.test("DNS follows the zones", async (t) => {
  const sandbox = await startSandbox(t);
  const name = sandbox.controllerName;
  const resolver = new Resolver({ timeout: 20_000, tries: 1 });
  resolver.setServers([sandbox.dns.address]);
  await t.rejects(resolver.resolve4(name), { code: "ENOTFOUND" });
  sandbox.publish("127.1.2.3");
  t.same(await resolver.resolve4(name), ["127.1.2.3"]);
  await t.rejects(resolver.resolve6(name), { code: "ENODATA" });
  sandbox.publish("127.1.2.3", "::ffff:127.1.2.3");
  t.same(await resolver.resolve6(name), ["::ffff:127.1.2.3"]);
  sandbox.dns.inject({ times: 1, code: "SERVFAIL" });
  await t.rejects(resolver.resolve4(name), { code: "ESERVFAIL" });
  sandbox.dns.inject({ times: 1, hang: true });
  const impatient = new Resolver({ timeout: 250, tries: 1 });
  impatient.setServers([sandbox.dns.address]);
  await t.rejects(impatient.resolve4(name), { code: "ETIMEOUT" });
  sandbox.aws.route53.addZone({ name: "example.com", private: true });
  await t.rejects(resolver.resolve4(name), { code: "ENOTFOUND" }, "a private zone hides the public one");
});

t.test("assets serve ranges, and fail as told", async (t) => {
  const { assets, directory } = await startSandbox(t);
  const bytes = randomBytes(600_000);
  writeFileSync(join(directory, "big"), bytes);
  const { url, sha256 } = await assets.addFile("/big", join(directory, "big"));
  t.equal(sha256, assets.add("/copy", bytes).sha256);
  t.ok((await ask(url)).bytes.equals(bytes));
  const tail = await ask(url, { headers: { range: "bytes=599990-" } });
  t.same(
    [tail.status, tail.headers["content-range"], tail.bytes],
    [206, "bytes 599990-599999/600000", bytes.subarray(-10)],
  );
  t.equal((await ask(url, { headers: { range: "bytes=600000-" } })).status, 416);
  t.match(await ask(assets.redirect("/old", url)), { status: 302, headers: { location: url } });

  assets.inject({ times: 1, corrupt: true });
  t.notOk((await ask(url)).bytes.equals(bytes));
  for (const [fault, cut] of [
    [{ cutAfter: 300_000 }, true],
    [{ stallAfter: 300_000 }, false],
  ]) {
    assets.inject({ times: 1, ...fault });
    let [received, failed] = [0, false];
    (await open(url)).on("data", (chunk) => (received += chunk.length)).on("error", () => (failed = true));
    await until(() => received >= 300_000 && failed === cut);
    t.equal(received, 300_000);
  }
  assets.inject({ bytesPerSecond: 3_000_000 });
  const began = performance.now();
  await ask(url);
  t.ok(performance.now() - began > 190);
});

t.test("an archive keeps its members' names and types", async (t) => {
  const long = "x".repeat(200);
  const found = [];
  const parser = new Parser().on("entry", (entry) => {
    found.push([entry.path, entry.type, entry.size]);
    entry.resume();
  });
  const ended = once(parser, "end");
  parser.end(tarGz({ "bin/": "", "../up": "abc", [long]: "", link: { type: "SymbolicLink", linkpath: "bin" } }));
  await ended;
  t.same(found, [
    ["bin/", "Directory", 0],
    ["../up", "File", 3],
    [long, "File", 0],
    ["link", "SymbolicLink", 0],
  ]);
});

t.test("the proxy forwards and tunnels, and records both", async (t) => {
  const { assets, proxy } = await startSandbox(t);
  assets.add("/a", "hello");
  proxy.hosts.set("mirror.test", assets.host);
  const target = `mirror.test:${assets.port}`;
  t.equal((await ask(proxy.url, { path: `http://${target}/a` })).text, "hello");
  const [, socket] = await once(http.request(proxy.url, { method: "CONNECT", path: target }).end(), "connect");
  socket.write("GET /a HTTP/1.0\r\n\r\n");
  t.match(await text(socket), /hello$/);
  t.equal((await ask(proxy.url, { path: "http://unlisted.invalid/" })).status, 403);
  t.same(
    proxy.callsTo(target).map(({ method, status }) => [method, status]),
    [
      ["GET", 200],
      ["CONNECT", 200],
    ],
  );
});
