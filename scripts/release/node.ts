import { createHash } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { createLog, systemClock } from "@nodeboot/daemon";
import { extract } from "tar";
import * as z from "zod";
import { Root } from "../../packages/nodeup/src/system/root.ts";
import { createServices } from "../../packages/nodeup/src/system/services.ts";

export const ARCHITECTURES = { amd64: "x64", arm64: "arm64" } as const;
export type NodeArch = (typeof ARCHITECTURES)[keyof typeof ARCHITECTURES];

const sha256 = z.string().regex(/^[0-9a-f]{64}$/);
const Pin = z.object({
  version: z.string().regex(/^\d*[02468]\.\d+\.\d+$/, "expected an LTS version, whose first number is even"),
  endOfLife: z.iso.date(),
  /** Of each `node-vVERSION-linux-ARCH.tar.gz`. */
  sha256: z.object({ x64: sha256, arm64: sha256 }),
});
export type Pin = z.infer<typeof Pin>;

export async function readPin(path: string): Promise<Pin> {
  const parsed = Pin.safeParse(JSON.parse(new TextDecoder().decode(await readFile(path))));
  if (!parsed.success) throw new Error(`${path} is not a pin:\n${z.prettifyError(parsed.error)}`);
  const { version, endOfLife } = parsed.data;
  if (Date.now() > Date.parse(endOfLife))
    throw new Error(`Node ${version} reached its end of life on ${endOfLife}; pin a supported LTS in ${path}`);
  return parsed.data;
}

export interface NodeSource {
  readonly mirror: string;
  /** Archives on this machine. With any, nothing is downloaded. */
  readonly files: readonly string[];
}

/** Unpacks the pinned Node's binary and licence, from an archive that has the pinned hash. Returns their folder. */
export async function obtainNode(
  pin: Pin,
  arch: NodeArch,
  { mirror, files }: NodeSource,
  work: string,
): Promise<string> {
  const name = `node-v${pin.version}-linux-${arch}`;
  const wanted = pin.sha256[arch];
  const file =
    files.length > 0
      ? await findByHash(files, wanted)
      : await download(`${mirror.replace(/\/+$/, "")}/v${pin.version}/${name}.tar.gz`, wanted);
  if (!file) throw new Error(`no --node-archive has SHA-256 ${wanted}, which is pinned for ${name}.tar.gz`);
  const cwd = join(work, name);
  await mkdir(cwd);
  await extract({ file, cwd, strip: 1, strict: true }, [`${name}/bin/node`, `${name}/LICENSE`]);
  return cwd;
}

async function findByHash(files: readonly string[], wanted: string): Promise<string | undefined> {
  for (const file of files)
    if (
      createHash("sha256")
        .update(await readFile(file))
        .digest("hex") === wanted
    )
      return file;
  return undefined;
}

/** With nodeup's own downloader, which follows proxies and redirects and checks the hash. */
function download(url: string, sha256: string): Promise<string> {
  const clock = systemClock;
  const log = createLog({ stream: process.stderr, clock, verbosity: 0, journal: false });
  const host = { root: new Root("/"), exec: undefined, dnsServer: undefined, cache: ".cache/node" };
  const { cache } = createServices(host, { env: process.env, clock, random: Math.random, log });
  return cache.fetch({ sha256, urls: [url] }, new AbortController().signal);
}
