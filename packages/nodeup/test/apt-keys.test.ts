import { Readable } from "node:stream";
import t from "tap";
import { handlerContext } from "../../../test/support/handler-context.ts";
import { handlerOf } from "../src/apply/handlers/index.ts";

const KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nAAAA\n-----END PGP PUBLIC KEY BLOCK-----\n";
const path = "/etc/apt/keyrings/a.asc";
const task = { kind: "packages", manager: "apt", names: ["runsc"], keys: [{ url: "https://127.0.0.1/key", path }] };
const { check, apply } = handlerOf("packages");

function serving(t, statusCode, text) {
  const { system, context } = handlerContext(t);
  const asked = [];
  const request = async (url) => {
    asked.push(url.href);
    return { statusCode, body: Readable.from([Buffer.from(text)]) };
  };
  return { system, asked, context: { ...context, egress: { request } } };
}

t.test("a key is fetched once, and not by a dry run", async (t) => {
  const { asked, context } = serving(t, 200, KEY);
  t.match((await check(task, context)).summary, /^fetch https:.*install packages: runsc/);
  t.same(asked, []);
  t.equal(await apply(task, context), "changed");
  t.equal(await context.root.readText(path), KEY);
  t.equal(await apply(task, context), "unchanged");
  t.equal(asked.length, 1);
});

t.test("what is no key is not kept, and nothing is installed", async (t) => {
  for (const [status, text, message] of [
    [200, "<html>Log in</html>", /no PGP public key/],
    [302, KEY, /answered 302/],
  ]) {
    const { system, context } = serving(t, status, text);
    await t.rejects(apply(task, context), { code: "PACKAGES_FAILED", retryable: true, message });
    t.notOk(await context.root.exists(path));
    t.same(system.takeChanges(), []);
  }
});
