import { bundleProgram } from "./build/bundle.ts";
import { writeExecutable } from "./build/executable.ts";

const PROGRAMS = ["nodeup", "protokube"];

const named = process.argv.slice(2);
await Promise.all(
  (named.length > 0 ? named : PROGRAMS).map(async (program) => {
    const written = await writeExecutable(program, await bundleProgram(program));
    console.log(`dist/${program} ${written ? "built" : "is up to date"}`);
  }),
);
