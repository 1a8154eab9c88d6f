import { readdirSync, readFileSync } from "node:fs";
import t from "tap";

const repository = new URL("../", import.meta.url);
const read = (path: string) => readFileSync(new URL(path, repository), "utf8");
const CATALOGUE = "packages/daemon/src/error-codes.ts";

const sources = readdirSync(new URL("packages", repository))
  .filter((name) => name !== "sandbox")
  .flatMap((name) =>
    readdirSync(new URL(`packages/${name}/src`, repository), { recursive: true, encoding: "utf8" }).map(
      (file) => `packages/${name}/src/${file}`,
    ),
  )
  .filter((path) => path.endsWith(".ts") && path !== CATALOGUE)
  .map(read)
  .join("\n");
const codes = read(CATALOGUE).match(/(?<=")[A-Z][A-Z\d_]+(?=")/g);
const rows = [...read("docs/error-codes.md").matchAll(/^- `([A-Z\d_]+)`:(.*(?:\n {2}.*)*)/gm)];
const listed = rows.map(([, code]) => code!);

t.same(listed.toSorted(), codes.toSorted(), "docs/error-codes.md lists the catalogue's codes, and no others");
t.same(
  codes.filter((code) => !sources.includes(`"${code}"`)),
  [],
  "every code is in use",
);
t.equal(new Set(listed).size, listed.length, "it lists each once");
t.same(
  rows.filter(([, , text]) => !/\S\.\s+\S[^]*\.$/.test(text!)),
  [],
  "each has a cause and a fix",
);
