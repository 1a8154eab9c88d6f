import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { unlessMissing } from "@nodeboot/daemon";
import manifest from "../../package.json" with { type: "json" };
import { type Bundle, PROGRAMS } from "./bundle.ts";
import { readElf } from "./elf.ts";
import { collectLicences } from "./licences.ts";

/** Builds may overlap, so each stages under a name of its own. */
async function write(path: string, text: string, mode = 0o644): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const staged = `${path}.${process.pid}`;
  await writeFile(staged, text, { mode });
  await rename(staged, path);
}

/** Writes `lib/<program>/`, which runs on any supported Node. Returns its entry point. */
export async function writeLibrary({ program, code, chunks, sources }: Bundle): Promise<string> {
  const folder = join("lib", program);
  const entry = join(folder, `${program}.cjs`);
  for (const [name, chunk] of chunks) await write(join(folder, name), chunk);
  await write(join(folder, "THIRD-PARTY-LICENSES.txt"), await collectLicences(sources));
  await write(entry, `#!/usr/bin/env node\n${code}`, 0o755);
  return entry;
}

/** Writes a script that starts the entry point on the running Node, whatever the caller's PATH. */
export async function writeLauncher(output: string, entry: string): Promise<void> {
  const command = [process.execPath, resolve(entry)].map((word) => `'${word.replaceAll("'", `'\\''`)}'`);
  await write(output, `#!/bin/sh\nexec ${command.join(" ")} "$@"\n`, 0o755);
}

/** Writes `FILE.xz` beside the file, and returns its path. */
export async function writeCompressed(file: string): Promise<string> {
  await promisify(execFile)("xz", ["--keep", "--force", "--threads=0", "--", file]).catch((error: Error) => {
    throw new Error(`--xz needs a working xz: ${error.message}`);
  });
  return `${file}.xz`;
}

/** What the executables in a folder are. Packer checks their architecture by it, and takes the image's tags from it. */
export async function writeBuildInfo(folder: string, commit: string, node: string): Promise<void> {
  const arch: Record<string, string | undefined> = {};
  for (const program of PROGRAMS) {
    const bytes = await unlessMissing(readFile(join(folder, program)));
    arch[program] = bytes && readElf(bytes)?.arch?.replace("x64", "amd64");
  }
  await write(join(folder, "build.json"), `${JSON.stringify({ version: manifest.version, commit, node, arch })}\n`);
}

/** In the form of sha256sum. kOps reads the first field. */
export async function checksumLine(file: string): Promise<string> {
  const hash = createHash("sha256").update(await readFile(file));
  return `${hash.digest("hex")}  ${basename(file)}\n`;
}

export async function writeChecksum(file: string): Promise<void> {
  await write(`${file}.sha256`, await checksumLine(file));
}
