import t from "tap";
import { playHistory, PROPERTIES } from "./simulation-history.ts";

const histories = Array.from({ length: 3000 }, (_, seed) => ({ seed, ...playHistory(seed) }));

for (const [property, title] of Object.entries(PROPERTIES)) {
  const seeds = histories.filter(({ broken }) => broken.has(property)).map(({ seed }) => seed);
  t.strictSame(seeds.slice(0, 10), [], title);
}

for (const event of [
  "a withdrawal",
  "a write beside a stranger under a further name",
  "a refused swap",
  "a write in an outage",
  "the removal of a dead instance",
  "a removal under a long lag",
]) {
  t.ok(histories.filter(({ reached }) => reached.has(event)).length >= 20, `the histories reach ${event}`);
}
