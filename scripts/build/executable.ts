import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { chmod, copyFile, mkdir, mkdtemp, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";
import { unlessMissing } from "@nodeboot/daemon";
import type { Bundle } from "./bundle.ts";

const run = promisify(execFile);
const POSTJECT = createRequire(import.meta.url).resolve("postject/dist/cli.js");
const FUSE = "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2";

/** Writes `dist/<program>`: Node with the bundle inside. Returns false when it was already up to date. */
export async function writeExecutable(program: string, bundle: Bundle): Promise<boolean> {
  const [output, stampFile] = [join("dist", program), join(".cache", `${program}.stamp`)];
  const inputs = createHash("sha256")
    .update(JSON.stringify([process.version, [...bundle].sort()]))
    .digest("hex");
  const stamp = async (): Promise<string> => `${inputs} ${(await unlessMissing(stat(output)))?.mtimeMs}`;
  if ((await unlessMissing(readFile(stampFile, "utf8"))) === (await stamp())) return false;

  await Promise.all(["dist", ".cache"].map((folder) => mkdir(folder, { recursive: true })));
  const cwd = await mkdtemp(join(".cache", `${program}-`));
  try {
    for (const [name, code] of bundle) await writeFile(join(cwd, name), code);
    const main = `${program}.cjs`;
    const assets = Object.fromEntries([...bundle.keys()].filter((name) => name !== main).map((name) => [name, name]));
    const config = { main, assets, output: "blob", useCodeCache: true, disableExperimentalSEAWarning: true };
    await writeFile(join(cwd, "sea.json"), JSON.stringify(config));
    await run(process.execPath, ["--experimental-sea-config", "sea.json"], { cwd });
    await copyFile(process.execPath, join(cwd, program));
    await chmod(join(cwd, program), 0o755);
    await run(process.execPath, [POSTJECT, program, "NODE_SEA_BLOB", "blob", "--sentinel-fuse", FUSE], { cwd });
    await rename(join(cwd, program), output);
    await writeFile(stampFile, await stamp());
    return true;
  } finally {
    await rm(cwd, { recursive: true });
  }
}
