import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { Egress } from "@nodeboot/daemon";
import { FakeClock, RecordingLog, until } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../../../test/support/sandbox.ts";
import { AssetCache } from "../src/downloads/cache.ts";
import { ASSET_LIMIT } from "../src/downloads/download.ts";

const CONTENT = gzipSync(randomBytes(100_000));
const sha256 = createHash("sha256").update(CONTENT).digest("hex");

function newCache(t) {
  const [directory, clock, log, progress] = [
    t.testdir(),
    new FakeClock(),
    new RecordingLog(),
    { bytes: 0, reports: 0 },
  ];
  const meter = {
    advanced: (_, bytes) => Object.assign(progress, { bytes, reports: progress.reports + 1 }),
    ended() {},
  };
  const cache = new AssetCache({ directory, clock, log, egress: new Egress({}), meter });
  const fetch = async (...urls) => readFileSync(await cache.fetch({ sha256, urls }, new AbortController().signal));
  const yields = async (...urls) => t.ok(CONTENT.equals(await fetch(...urls)));
  return { directory, path: `${directory}/sha256-${sha256}`, clock, log, progress, fetch, yields };
}

async function withMirror(t) {
  const { assets } = await startSandbox(t);
  return { ...newCache(t), assets, url: assets.add("/file", CONTENT).url };
}

async function serve(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  t.teardown(() => void server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}/file`;
}

t.test("missing, corrupt and looping mirrors are passed over, and redirects are followed", async (t) => {
  const { assets, yields, log } = await withMirror(t);
  const corrupt = assets.add("/corrupt", "other bytes").url;
  await yields(`${assets.url}/missing`, corrupt, assets.redirect("/loop", "/loop"), assets.redirect("/moved", "file"));
  t.same(log.codes, ["DOWNLOAD_REFUSED", "ASSET_HASH_MISMATCH", "DOWNLOAD_REFUSED"]);
});

t.test("corrupt bytes are not kept, and the error shows no secret of the URL", async (t) => {
  const { assets, fetch, url, directory } = await withMirror(t);
  assets.inject({ corrupt: true });
  const error = await fetch(`${url.replace("//", "//user:hunter2@")}?signature=hunter2`).catch((error) => error);
  t.match(error, { code: "ASSET_HASH_MISMATCH", retryable: true });
  t.notMatch(error.message, "hunter2");
  t.notMatch(error.hint, "cut short");
  t.same(readdirSync(directory), []);
});

t.test("wrong bytes in a reply without a length are not blamed on the mirror alone", async (t) => {
  const url = await serve(t, ({ socket }) => socket.end("HTTP/1.0 200 OK\r\n\r\nthe first bytes"));
  await t.rejects(newCache(t).fetch(url), { code: "ASSET_HASH_MISMATCH", hint: /may have been cut short/ });
});

t.test("a cut download resumes, through a redirect too", async (t) => {
  const { assets, fetch, yields, url, path } = await withMirror(t);
  assets.inject({ cutAfter: 40_000, times: 1 });
  await t.rejects(fetch(url), { code: "DOWNLOAD_BROKEN" });
  const held = readFileSync(`${path}.partial`).length;
  await yields(assets.redirect("/moved", url));
  t.match(assets.calls.at(-1), { bytesSent: CONTENT.length - held });
});

for (const [what, held, fault, statuses] of [
  ["a server that ignores Range", CONTENT.subarray(0, 500), { ignoreRange: true }, [200]],
  ["a part that is wrong", Buffer.alloc(500), {}, [206, 200]],
  ["a part that is the whole", CONTENT, {}, [416]],
  ["a part that is too long", Buffer.alloc(200_000), {}, [416, 200]],
]) {
  t.test(`resuming survives ${what}`, async (t) => {
    const { assets, yields, url, path } = await withMirror(t);
    writeFileSync(`${path}.partial`, held);
    assets.inject(fault);
    await yields(url);
    t.same(
      assets.calls.map(({ status }) => status),
      statuses,
    );
  });
}

t.test("a damaged cache entry is fetched again, once for all who want it", async (t) => {
  const { assets, yields, url, path, log } = await withMirror(t);
  writeFileSync(path, CONTENT.subarray(1));
  await Promise.all([yields(url), yields(url)]);
  await yields(url);
  t.same([log.codes, assets.calls.length], [["CACHE_DAMAGED"], 1]);
});

t.test("a slow download may take any time", async (t) => {
  const { clock, progress, yields } = newCache(t);
  const url = await serve(t, async (_, response) => {
    for (let sent = 0; sent < CONTENT.length; await clock.advance(9000)) {
      response.write(CONTENT.subarray(sent, (sent += 4000)));
      if (sent >= CONTENT.length) return response.end();
      await until(() => progress.bytes === sent);
    }
  });
  await yields(url);
  t.ok(clock.monotonic() > 200_000);
});

t.test("a stall ends an attempt, and a mirror that is slow to start gets longer the next time", async (t) => {
  const { assets, clock, fetch, url, progress } = await withMirror(t);
  assets.inject({ stallAfter: 1000, times: 1 });
  assets.inject({ hang: true });
  for (const [index, seconds] of [10, 20].entries()) {
    const ended = t.rejects(fetch(url), { code: "DOWNLOAD_STALLED", message: new RegExp(`nothing for ${seconds}s`) });
    await until(() => assets.calls[index] && progress.bytes === 1000);
    await clock.advance(seconds * 1000);
    await ended;
  }
});

t.test("a file past the limit is refused at its headers, and may be asked for again", async (t) => {
  const { fetch, directory } = newCache(t);
  const url = await serve(t, (_, reply) => reply.writeHead(200, { "content-length": ASSET_LIMIT + 1 }).flushHeaders());
  await t.rejects(fetch(url), { code: /TOO_LARGE/, retryable: true });
  t.same(readdirSync(directory), []);
});

for (const [what, onRange] of Object.entries({
  "403": (reply) => reply.writeHead(403).end(),
  "501": (reply) => reply.writeHead(501).end(),
  "a reset": (reply) => reply.destroy(),
  "the tail as a 200": (reply) => reply.end(CONTENT.subarray(500)),
  "another range": (reply) => reply.writeHead(206, { "content-range": "bytes 7-9/10" }).end("abc"),
  "no Content-Range": (reply) => reply.writeHead(206).end(CONTENT.subarray(500)),
  "a wrong length": (reply) => reply.writeHead(200, { "content-length": ASSET_LIMIT + 1 }).flushHeaders(),
})) {
  t.test(`a server that answers Range with ${what} is asked plainly`, async (t) => {
    const { yields, path } = newCache(t);
    writeFileSync(`${path}.partial`, CONTENT.subarray(0, 500));
    await yields(await serve(t, ({ headers }, reply) => (headers.range ? onRange(reply) : reply.end(CONTENT))));
  });
}

for (const [coding, body] of [
  ["gzip", gzipSync(CONTENT)],
  ["GZIP", CONTENT],
  ["deflate", deflateSync(CONTENT)],
  ["br", CONTENT],
  ["gzip, br", brotliCompressSync(gzipSync(CONTENT))],
  ["aws-chunked", CONTENT],
]) {
  for (const suffix of ["", ".tar.gz"]) {
    t.test(
      `Content-Encoding: ${coding} on file${suffix}, ${body === CONTENT ? "as a label" : "applied"}`,
      async (t) => {
        const url = await serve(t, (_, reply) => reply.writeHead(200, { "content-encoding": coding }).end(body));
        await newCache(t).yields(url + suffix);
      },
    );
  }
}

t.test("a server that breaks off or redirects to nowhere gets a backoff", async (t) => {
  const { fetch } = newCache(t);
  for (const handler of [
    (_, reply) => reply.destroy(),
    (_, reply) => reply.writeHead(200, { "content-length": 9 }).write("a", () => reply.destroy()),
    (_, reply) => reply.socket.end("not HTTP\r\n\r\n"),
    (_, reply) => reply.writeHead(302, { location: "http://[" }).end(),
    (_, reply) => reply.writeHead(302, { location: "file:///etc/passwd" }).end(),
  ]) {
    const error = await fetch(await serve(t, handler)).catch((error) => error);
    t.same([error.retryable, error.cheap], [true, false], error.message);
  }
});

/** Sends one more byte and lets five seconds pass, until `work` ends. */
async function trickleUntil(work, { clock, progress }, replies) {
  let done = false;
  const ended = work.finally(() => (done = true));
  await until(() => replies[0]);
  replies[0].writeHead(200, { "content-length": CONTENT.length });
  for (let sent = 0; !done && sent < 200;) {
    const before = progress.reports;
    replies[0].write(CONTENT.subarray(sent, ++sent));
    await until(() => done || progress.reports > before);
    await clock.advance(sent > 1 ? 5000 : 0);
  }
  await ended;
}

t.test("a mirror that trickles is outrun, even by one that failed at first", async (t) => {
  const cache = newCache(t);
  const replies = [];
  let asked = 0;
  const slow = await serve(t, (_, reply) => replies.push(reply));
  const good = await serve(t, (_, reply) => (asked++ ? reply.end(CONTENT) : reply.writeHead(503).end()));
  await trickleUntil(cache.yields(slow, good), cache, replies);
  t.same([cache.log.codes, readdirSync(cache.directory)], [["DOWNLOAD_STALLED"], [`sha256-${sha256}`]]);
});

t.test("an only mirror that trickles is tried on a second connection", async (t) => {
  const cache = newCache(t);
  const replies = [];
  const url = await serve(t, (_, reply) => replies.push(reply) > 1 && reply.end(CONTENT));
  await trickleUntil(cache.yields(url), cache, replies);
});

t.test("a slow mirror is kept while the others fail", async (t) => {
  const { clock, progress, yields } = newCache(t);
  let asked = 0;
  const slow = await serve(t, async (_, reply) => {
    asked++;
    for (let sent = 0; sent < CONTENT.length - 5000; await clock.advance(5000)) {
      reply.write(CONTENT.subarray(sent, (sent += 5000)));
      await until(() => progress.bytes === sent);
    }
    reply.end(CONTENT.subarray(progress.bytes));
  });
  await yields(slow, await serve(t, (_, reply) => reply.writeHead(404).end()));
  t.equal(asked, 1);
});

t.test("a server that always breaks off early is still read to the end, piece by piece", async (t) => {
  const { assets, fetch, url } = await withMirror(t);
  assets.inject({ cutAfter: 30_000 });
  let content;
  for (let attempts = 0; attempts < 200; attempts++) content ??= await fetch(url).catch(() => undefined);
  t.ok(content?.equals(CONTENT));
});
