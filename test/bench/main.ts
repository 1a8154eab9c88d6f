import { cpus, totalmem } from "node:os";
import { benchFleet } from "./fleet.ts";
import { benchIdle, benchPasses } from "./idle.ts";
import { benchJoin, benchPeakMemory } from "./join.ts";
import { benchLag } from "./lag.ts";
import { benchScale } from "./scale.ts";
import { benchStart } from "./start.ts";

const PARTS = {
  join: benchJoin,
  start: benchStart,
  lag: benchLag,
  memory: benchPeakMemory,
  idle: benchIdle,
  operations: benchPasses,
  scale: benchScale,
  fleet: benchFleet,
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
if (!chosen.every((name) => Object.hasOwn(PARTS, name))) {
  console.error(`Usage: npm run bench -- [${Object.keys(PARTS).join("] [")}]`);
  process.exit(2);
}
console.log(
  `${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
);
console.log("| Measure | nodeboot | Baseline | Target | |\n| --- | --- | --- | --- | --- |");
for (const name of chosen) await PARTS[name]();
