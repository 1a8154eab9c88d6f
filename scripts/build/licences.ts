import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;

export interface Package {
  readonly name: string;
  readonly version: string;
  readonly license: string | undefined;
  /** Its licence and notice files. */
  readonly notices: readonly string[];
}

async function readPackage(folder: string): Promise<Package> {
  const read = (name: string): Promise<string> => readFile(join(folder, name), "utf8");
  const { name, version, license } = JSON.parse(await read("package.json")) as Package;
  const files = (await readdir(folder)).filter((file) => NOTICE_FILE.test(file)).sort();
  return { name, version, license, notices: await Promise.all(files.map(read)) };
}

/** The packages that the source files belong to, each once, in a fixed order. */
export async function packagesOf(sources: Iterable<string>): Promise<Package[]> {
  const folders = new Set([...sources].flatMap((source) => PACKAGE_FOLDER.exec(source)?.[0] ?? []));
  const found = await Promise.all([...folders].map(readPackage));
  const byId = new Map(found.map((one) => [`${one.name} ${one.version}`, one]));
  return [...byId].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, one]) => one);
}

export async function collectLicences(sources: Iterable<string>): Promise<string> {
  const sections = (await packagesOf(sources)).map(({ name, version, license, notices }) =>
    [`==== ${name} ${version} (${license ?? "see below"})`, ...notices.map((text) => text.trim())].join("\n\n"),
  );
  return `${sections.join("\n\n")}\n`;
}
