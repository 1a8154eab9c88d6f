import { readdirSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { tarGz } from "@nodeboot/sandbox";
import { Header } from "tar";
import t from "tap";
import { handlerContext } from "../../../test/support/handler-context.ts";
import { applyArchive } from "../src/apply/handlers/assets.ts";

const TASK = {
  kind: "archive",
  source: { sha256: "0".repeat(64), urls: ["http://files.test/a.tgz"] },
  members: "(^|/)(a|b)$",
  directory: "/bin",
  mode: 0o755,
  required: ["a"],
};

function setUp(t, bytes) {
  const { context } = handlerContext(t, { bin: { a: "old" } });
  const archive = `${context.root.directory}/archive`;
  writeFileSync(archive, bytes);
  const apply = () => applyArchive(TASK, { ...context, cache: { fetch: async () => archive } });
  return {
    apply,
    read: (name) => context.root.readText(`/bin/${name}`),
    names: () => readdirSync(`${context.root.directory}/bin`),
  };
}

t.test("regular members are installed; links are not", async (t) => {
  const { apply, read, names } = setUp(
    t,
    tarGz({ "./bin/a": "new", "bin/b": { type: "SymbolicLink", linkpath: "/etc/shadow" }, "bin/c": "other" }),
  );
  t.same([await apply(), await read("a"), names(), await apply()], ["changed", "new", ["a"], "unchanged"]);
});

t.test("a bad archive is refused for good, and leaves the old files and no litter", async (t) => {
  const huge = Buffer.alloc(1024);
  new Header({ path: "a", type: "File", size: 5 * 2 ** 30, mode: 0o755, mtime: new Date(0) }).encode(huge);
  const cases = [
    [tarGz({ a: "new", "../../b": "x" }), /leaves its directory/],
    [tarGz({ a: "new", "/etc/b": "x" }), /leaves its directory/],
    [tarGz({ b: "x" }), /does not hold a/],
    [tarGz({ a: "1", "x/a": "2" }), /two members named a/],
    [gzipSync(gunzipSync(tarGz({ b: "x", a: "x".repeat(9000) })).subarray(0, 5000)), /cannot use/],
    [tarGz({ a: Buffer.from(Array.from({ length: 90_000 }, (_, i) => (i * i) >> 5)) }).subarray(0, 900), /cannot use/],
    [Buffer.from("<html>not found</html>"), /cannot use/],
    [gzipSync(huge), /larger than the limit of 4 GiB/],
  ];
  for (const [bytes, message] of cases) {
    await t.test(String(message), async (t) => {
      const { apply, read, names } = setUp(t, bytes);
      await t.rejects(apply(), { message, retryable: false });
      t.same([await read("a"), names()], ["old", ["a"]]);
    });
  }
});
