import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { Spec, Validation } from "@cyclonedx/cyclonedx-library";
import t from "tap";
import manifest from "../../package.json" with { type: "json" };
import { ARM64_NODE, must, QEMU, run, scratch } from "./support.ts";

t.setTimeout(900_000);
const work = scratch(t);
const skip = !ARM64_NODE && "needs PINNED_NODE, and to run on the Node that is in it";
const [E_MACHINE, X64, ARM64] = [0x12, 62, 183];
const NAME = `nodeboot-${manifest.version}`;

/** A Node binary in the shape of its release. */
async function archiveFor(arch: string, binary: string) {
  const name = `node-${process.version}-linux-${arch}`;
  mkdirSync(join(work, name, "bin"), { recursive: true });
  writeFileSync(join(work, name, "bin/node"), readFileSync(binary), { mode: 0o755 });
  writeFileSync(join(work, name, "LICENSE"), "the licence of Node");
  await must(work, "tar", "--use-compress-program=gzip -1", "-cf", `${name}.tar.gz`, name);
  const path = join(work, `${name}.tar.gz`);
  return { path, sha256: createHash("sha256").update(readFileSync(path)).digest("hex") };
}

t.test("a release", { skip }, async (t) => {
  t.setTimeout(900_000);
  const [x64, arm64] = [await archiveFor("x64", process.execPath), await archiveFor("arm64", ARM64_NODE)];
  const local = [x64, arm64].map(({ path }) => `--node-archive=${path}`);
  const release = (cwd: string, out: string, flags: string[], changes = {}) => {
    const pin = {
      version: process.versions.node,
      endOfLife: "2999-01-01",
      sha256: { x64: x64.sha256, arm64: arm64.sha256 },
    };
    writeFileSync(join(work, "pin.json"), JSON.stringify({ ...pin, ...changes }));
    return run(
      cwd,
      "NODEBOOT_COMMIT=0123456789ab",
      "npm",
      "run",
      "--silent",
      "release",
      "--",
      `--pin=${work}/pin.json`,
      `--out=${work}/${out}`,
      ...flags,
    );
  };
  const mirror = createServer(({ url }, response) => createReadStream(join(work, basename(url))).pipe(response));
  await once(mirror.listen(0, "127.0.0.1").unref(), "listening");
  const remote = [`--node-mirror=http://127.0.0.1:${mirror.address().port}/dist/`];

  t.match(await release(".", "no", local, { endOfLife: "2026-04-30" }), {
    status: 1,
    stderr: /end of life on 2026-04-30/,
  });
  const wrong = { sha256: { x64: "0".repeat(64), arm64: arm64.sha256 } };
  for (const flags of [local, remote])
    t.match(await release(".", "no", flags, wrong), { status: 1, stderr: /SHA-256.*0{64}/ });
  t.notOk(existsSync(join(work, "no")));

  t.match(await release(".", "first", local), { status: 0 });
  const elsewhere = join(work, "another checkout");
  const copy = `umask 077; mkdir "$0"; git ls-files -zco --exclude-standard | tar --null -T - -c | tar --no-same-permissions -mxC "$0"`;
  await must(
    ".",
    "sh",
    "-ec",
    `${copy}; tar -c node_modules $(ls -d packages/*/node_modules) | tar -xC "$0"`,
    elsewhere,
  );
  t.match(await release(elsewhere, "second", remote), { status: 0 });
  const first = join(work, "first");
  t.equal(
    await must(work, "cat", "second/SHA256SUMS"),
    await must(first, "cat", "SHA256SUMS"),
    "the same bytes from another folder",
  );
  t.equal((await must(first, "sha256sum", "-c", "SHA256SUMS")).match(/: OK/g).length, 3);

  const sbom = readFileSync(join(first, `${NAME}.cdx.json`), "utf8");
  t.equal(
    await new Validation.JsonStrictValidator(Spec.Version.v1dot6).validate(sbom),
    null,
    "the SBOM fits CycloneDX's schema",
  );
  for (const purl of ["pkg:npm/undici@", "pkg:npm/%40aws-sdk/client-s3@", `node@${process.versions.node}`])
    t.match(sbom, purl);

  for (const [arch, machine] of [
    ["amd64", X64],
    ["arm64", ARM64],
  ]) {
    await must(first, "tar", "-xzf", `${NAME}-linux-${arch}.tar.gz`);
    const folder = join(first, `${NAME}-linux-${arch}`);
    t.equal(readFileSync(join(folder, "dist/protokube")).readUInt16LE(E_MACHINE), machine);
    t.match(
      await must(folder, "cat", "NODE-LICENSE.txt", "THIRD-PARTY-LICENSES.txt", "images/provision.sh"),
      /^the licence of Node[^]*==== undici/,
    );
  }
  for (const command of [[`./${NAME}-linux-amd64/dist/nodeup`], [...QEMU, `./${NAME}-linux-arm64/dist/nodeup`]]) {
    const told = await run(first, ...command, "--version");
    t.match(told, { status: 0, stdout: "commit 0123456789ab", stderr: /^$/ }, "its code cache is accepted");
    t.notMatch(await must(first, "readelf", "--sections", command.at(-1)), ".symtab", "it is stripped");
  }
  const probe = join(work, "compilers.cjs");
  writeFileSync(
    probe,
    `require("node:v8").setFlagsFromString("--allow-natives-syntax");
    console.log(eval("%IsConcurrentRecompilationSupported()"), process.execArgv.includes("--no-concurrent-sparkplug"));`,
  );
  for (const program of ["nodeup", "protokube", "preflight", "nodeboot"]) {
    const command = [`NODE_OPTIONS=--require=${probe}`, `./${NAME}-linux-amd64/dist/${program}`, "--version"];
    t.match(
      await must(first, ...command),
      /^false true\n/,
      `no compiler on another thread can block ${program}'s exit`,
    );
  }
});
