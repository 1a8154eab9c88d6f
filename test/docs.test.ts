import { existsSync, readdirSync, readFileSync } from "node:fs";
import t from "tap";

const ROOT = new URL("../", import.meta.url);
const pagesIn = (folder) =>
  readdirSync(new URL(folder, ROOT))
    .filter((name) => name.endsWith(".md"))
    .map((name) => folder + name);
const PAGES = ["./", "docs/", "packages/sandbox/"].flatMap(pagesIn);

const prose = (url) => readFileSync(url, "utf8").replace(/^```[^]*?^```/gm, "");

const anchorsOf = (url) =>
  [...prose(url).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

t.test("no line is past 120 columns", async (t) => {
  for (const page of PAGES) {
    const lines = readFileSync(new URL(page, ROOT), "utf8").split("\n");
    const long = lines.filter((line) => line.length > 120);
    t.strictSame(long, [], page);
  }
});

t.test("every relative link leads to a file, and to a heading if it names one", async (t) => {
  const links = PAGES.flatMap((page) => {
    const base = new URL(page, ROOT);
    return [...prose(base).matchAll(/\]\(([^)\s]+)\)/g)].map(([, link]) => ({ page, link, url: new URL(link, base) }));
  }).filter(({ url }) => url.protocol === "file:");
  t.ok(links.length > 0);
  for (const { page, link, url } of links)
    t.ok(existsSync(url) && (!url.hash || anchorsOf(url).includes(url.hash.slice(1))), `${page}: ${link}`);
});
