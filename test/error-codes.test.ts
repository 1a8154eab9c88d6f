import { readdirSync, readFileSync } from "node:fs";
import t from "tap";

const repository = new URL("../", import.meta.url);
const read = (path: string) => readFileSync(new URL(path, repository), "utf8");
const NOT_DAEMONS = ["sandbox", "preflight"];

const sources = readdirSync(new URL("packages", repository))
  .filter((name) => !NOT_DAEMONS.includes(name))
  .flatMap((name) =>
    readdirSync(new URL(`packages/${name}/src`, repository), { recursive: true, encoding: "utf8" })
      .filter((file) => file.endsWith(".ts"))
      .map((file) => read(`packages/${name}/src/${file}`)),
  );
const raised = new Set(sources.join("\n").match(/(?<=(?:new \w+Error\(|\bcode:)\s*")[A-Z][A-Z\d_]+(?=")/g));
const rows = [
  ...read("docs/troubleshooting.md").matchAll(/^- `([A-Z\d_]+)`:(.*(?:\n {2}(?!Fix:).*)*)(?:\n {2}Fix:(.*))?/gm),
];
const listed = rows.map(([, code]) => code!);

t.ok(
  raised.has("DNS_NO_RECORD") && raised.has("CACHE_DAMAGED") && raised.has("AWS_DENIED"),
  "the scan finds each form",
);
t.same(
  [...raised].filter((code) => !listed.includes(code)),
  [],
  "docs/troubleshooting.md lists every code",
);
t.same(
  listed.filter((code) => !raised.has(code)),
  [],
  "it lists no code that is gone",
);
t.equal(new Set(listed).size, listed.length, "it lists each once");
t.same(
  rows.filter(([, , cause, fix]) => !cause!.trim() || !fix?.trim()),
  [],
  "each has a cause and a fix",
);
