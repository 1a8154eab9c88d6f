import { createRequire } from "node:module";
import t from "tap";
import { confine, isLoopback, isOwnResolver } from "../guard/loopback-only.cjs";

/** The guard is put on recorders, so nothing is dialled even if it is broken. */
function confinedRecorders(servers = ["192.0.2.1"]) {
  const [passed, reported] = [[], []];
  const record = (...args) => void passed.push(args);
  const classWith = (methods) => {
    const made = class {};
    Object.assign(made.prototype, methods);
    return made;
  };
  const queries = { resolve4: record, getServers: () => servers };
  const api = () => ({ ...queries, lookup: record, lookupService: record, Resolver: classWith(queries) });
  const modules = {
    net: { Socket: classWith({ connect: record }) },
    dgram: { Socket: classWith({ send: record, connect: record }) },
    dns: { ...api(), promises: api() },
  };
  confine(modules, (error) => reported.push(error));
  return { tcp: new modules.net.Socket(), udp: new modules.dgram.Socket(), dns: modules.dns, passed, reported };
}

t.test("the decisions", async (t) => {
  for (const host of ["localhost", "127.9.8.7", "::1", "::ffff:127.1.2.3"]) t.ok(isLoopback(host), host);
  for (const host of ["192.0.2.1", "0.0.0.0", "::", "::ffff:192.0.2.1", "127.0.0.1.invalid", ""])
    t.notOk(isLoopback(host), host);
  for (const server of ["127.0.0.1:5353", "[::1]:5353"]) t.ok(isOwnResolver(server), server);
  for (const server of ["127.0.0.53", "127.0.0.1:53", "::1", "192.0.2.1:5353"]) t.notOk(isOwnResolver(server), server);
});

t.test("what would leave loopback throws, is reported, and goes no further", async (t) => {
  const { tcp, udp, dns, passed, reported } = confinedRecorders();
  const attempts = [
    () => tcp.connect(80, "192.0.2.1"),
    () => tcp.connect({ host: "outside.invalid", port: 80 }),
    () => tcp.connect([{ host: "192.0.2.1", port: 80, lookup() {} }, null]),
    () => udp.send("x", 0, 1, 53, "192.0.2.1"),
    () => udp.connect(53, "192.0.2.1"),
    () => dns.lookup("outside.invalid"),
    () => dns.resolve4("outside.invalid"),
    () => new dns.promises.Resolver().resolve4("outside.invalid"),
  ];
  for (const attempt of attempts) t.throws(attempt, { code: "LOOPBACK_ONLY" });
  t.same([passed.length, reported.length], [0, attempts.length]);
});

t.test("loopback passes, and a caller's own lookup is checked by its answer", async (t) => {
  const { tcp, udp, dns, passed } = confinedRecorders(["127.0.0.1:5353"]);
  tcp.connect({ port: 80 });
  udp.send("192.0.2.1", 5353, "127.0.0.1");
  new dns.Resolver().resolve4("name.invalid");
  t.equal(passed.length, 3);
  for (const [address, code] of [
    ["127.0.0.2", undefined],
    ["192.0.2.1", "LOOPBACK_ONLY"],
  ]) {
    tcp.connect({ host: "name.invalid", port: 80, lookup: (_name, _options, done) => done(null, [{ address }]) });
    const error = await new Promise((resolve) => passed.at(-1)[0].lookup("name.invalid", {}, resolve));
    t.equal(error?.code, code);
  }
});

t.test("tap loads the guard", async (t) => {
  t.ok(Object.keys(createRequire(import.meta.url).cache).some((path) => path.endsWith("guard/preload.cjs")));
});
