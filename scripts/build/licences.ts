import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const NOTICE_FILE = /^(licen[cs]e|copying|notice)/i;

async function describe(folder: string): Promise<string> {
  const read = (name: string): Promise<string> => readFile(join(folder, name), "utf8");
  const { name, version, license } = JSON.parse(await read("package.json")) as Record<string, string | undefined>;
  const files = (await readdir(folder)).filter((file) => NOTICE_FILE.test(file)).sort();
  const texts = await Promise.all(files.map(read));
  return [`==== ${name} ${version} (${license ?? "see below"})`, ...texts.map((text) => text.trim())].join("\n\n");
}

/** The licence and notice files of each package that one of the source files belongs to. */
export async function collectLicences(sources: Iterable<string>): Promise<string> {
  const folders = new Set([...sources].flatMap((source) => PACKAGE_FOLDER.exec(source)?.[0] ?? []));
  const sections = new Set(await Promise.all([...folders].map(describe)));
  return `${[...sections].sort().join("\n\n")}\n`;
}
