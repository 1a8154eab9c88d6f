import { createHash } from "node:crypto";
import { chmod, copyFile, mkdir, mkdtemp, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { STATE_VARIABLE, unlessMissing } from "@nodeboot/daemon";
import type { Bundle } from "./bundle.ts";
import { type Embedding, FUSE } from "./embedding.ts";
import { run } from "./tools.ts";

const POSTJECT = createRequire(import.meta.url).resolve("postject/dist/cli.js");

const [CODE, CACHE] = ["program.cjs", "program.cache"];

/** Node never exits if a compiler on another thread is waiting for a garbage collection (nodejs/node#54918). */
const COMMON_FLAGS = ["--no-concurrent-sparkplug", "--no-concurrent-recompilation"];

const NODEUP_FLAGS = [
  ...COMMON_FLAGS,
  // V8's young generation would start too small for a short join to be quick, and grow too large in a long one.
  "--min-semi-space-size=2",
  "--max-semi-space-size=2",
  // Waking other threads costs more than collecting so small a generation.
  "--no-parallel-scavenge",
  "--v8-pool-size=1",
];

/** Node's own code cache holds only the code at the top level. This one holds every function. */
const MAKE_CACHE = `
  const { readFileSync, writeFileSync } = require("node:fs");
  const { setFlagsFromString } = require("node:v8");
  const { Script } = require("node:vm");
  const code = readFileSync("${CODE}", "latin1");
  setFlagsFromString("--no-lazy");
  const script = new Script(code);
  // A cache is accepted only under the flags with which it was written.
  setFlagsFromString("--lazy");
  writeFileSync("${CACHE}", script.createCachedData());
`;

/**
 * What the executable runs first. If V8 rejects the cache, it compiles the code as usual. A process that has replaced
 * itself to save memory goes without, since the cache would keep every function in memory.
 */
const start = (filename: string): string => `
  const asset = (name) => Buffer.from(require("node:sea").getRawAsset(name));
  const cachedData = process.env.${STATE_VARIABLE} ? undefined : asset("${CACHE}");
  const script = new (require("node:vm").Script)(asset("${CODE}").toString("latin1"), { filename: "${filename}", cachedData });
  if (script.cachedDataRejected && cachedData.length > 0) process.emitWarning("V8 has rejected the code cache");
  script.runInThisContext()(require);
`;

/** Writes Node with the bundle inside. Returns false when it was already up to date. */
export async function writeExecutable(
  output: string,
  bundle: Bundle,
  { node, host, tools }: Embedding,
): Promise<boolean> {
  const { program, code, chunks } = bundle;
  const execArgv = program === "nodeup" ? NODEUP_FLAGS : COMMON_FLAGS;
  const stampFile = join(".cache", `${createHash("sha256").update(output).digest("hex").slice(0, 16)}.stamp`);
  const inputs = createHash("sha256")
    .update(
      JSON.stringify([node.sha256, tools.lacking, MAKE_CACHE, start(program), execArgv, code, [...chunks].sort()]),
    )
    .digest("hex");
  const stamp = async (): Promise<string> => `${inputs} ${(await unlessMissing(stat(output)))?.mtimeMs}`;
  if ((await unlessMissing(readFile(stampFile, "utf8"))) === (await stamp())) return false;

  await Promise.all([dirname(output), ".cache"].map((folder) => mkdir(folder, { recursive: true })));
  const cwd = await mkdtemp(join(dirname(output), `.${program}-`));
  try {
    const main = `${program}.cjs`;
    const files = new Map(chunks).set(CODE, `(function (require) {${code}\n})`).set(CACHE, "");
    for (const [name, text] of new Map(files).set(main, start(main))) await writeFile(join(cwd, name), text);
    // V8 seeds its hashes at random, which would make each code cache differ.
    // protokube stays for years, so its memory counts for more than its start.
    if (tools.node && program !== "protokube") await run([...tools.node, "--random-seed=1", "--eval", MAKE_CACHE], cwd);
    const assets = Object.fromEntries([...files.keys()].map((name) => [name, name]));
    const config = { main, assets, execArgv, output: "blob", disableExperimentalSEAWarning: true };
    await writeFile(join(cwd, "sea.json"), JSON.stringify(config));
    await run([host, "--experimental-sea-config", "sea.json"], cwd);
    await copyFile(node.path, join(cwd, program));
    await chmod(join(cwd, program), 0o755);
    if (tools.strip) await run([...tools.strip, program], cwd);
    await run([process.execPath, POSTJECT, program, "NODE_SEA_BLOB", "blob", "--sentinel-fuse", FUSE], cwd);
    await rename(join(cwd, program), output);
    await writeFile(stampFile, await stamp());
    return true;
  } finally {
    await rm(cwd, { recursive: true });
  }
}
