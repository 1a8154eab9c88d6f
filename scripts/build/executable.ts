import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { chmod, copyFile, mkdir, mkdtemp, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { unlessMissing } from "@nodeboot/daemon";
import type { Bundle } from "./bundle.ts";
import { type Embedding, FUSE } from "./embedding.ts";

const run = promisify(execFile);
const POSTJECT = createRequire(import.meta.url).resolve("postject/dist/cli.js");

/** Writes Node with the bundle inside. Returns false when it was already up to date. */
export async function writeExecutable(output: string, bundle: Bundle, { node, host }: Embedding): Promise<boolean> {
  const { program, code, chunks } = bundle;
  const stampFile = join(".cache", `${createHash("sha256").update(output).digest("hex").slice(0, 16)}.stamp`);
  const inputs = createHash("sha256")
    .update(JSON.stringify([node.sha256, code, [...chunks].sort()]))
    .digest("hex");
  const stamp = async (): Promise<string> => `${inputs} ${(await unlessMissing(stat(output)))?.mtimeMs}`;
  if ((await unlessMissing(readFile(stampFile, "utf8"))) === (await stamp())) return false;

  await Promise.all([dirname(output), ".cache"].map((folder) => mkdir(folder, { recursive: true })));
  const cwd = await mkdtemp(join(dirname(output), `.${program}-`));
  try {
    const main = `${program}.cjs`;
    for (const [name, text] of new Map(chunks).set(main, code)) await writeFile(join(cwd, name), text);
    const assets = Object.fromEntries([...chunks.keys()].map((name) => [name, name]));
    // A code cache suits only the very binary that made it.
    const useCodeCache = host === node.path;
    const config = { main, assets, output: "blob", useCodeCache, disableExperimentalSEAWarning: true };
    await writeFile(join(cwd, "sea.json"), JSON.stringify(config));
    // V8 seeds its hashes at random, which would make each code cache differ.
    await run(host, ["--random-seed=1", "--experimental-sea-config", "sea.json"], { cwd });
    await copyFile(node.path, join(cwd, program));
    await chmod(join(cwd, program), 0o755);
    await run(process.execPath, [POSTJECT, program, "NODE_SEA_BLOB", "blob", "--sentinel-fuse", FUSE], { cwd });
    await rename(join(cwd, program), output);
    await writeFile(stampFile, await stamp());
    return true;
  } finally {
    await rm(cwd, { recursive: true });
  }
}
