import { rm } from "node:fs/promises";
import { parseArgs } from "node:util";
import { bundleProgram, PROGRAMS } from "./build/bundle.ts";
import { currentCommit } from "./build/commit.ts";
import { chooseEmbedding } from "./build/embedding.ts";
import { writeExecutable } from "./build/executable.ts";
import { writeBuildInfo, writeChecksum, writeCompressed, writeLauncher, writeLibrary } from "./build/files.ts";

const USAGE = `Usage: npm run build -- [flags] [${PROGRAMS.join("] [")}]

  --node=PATH       the Node binary to embed, x64 or arm64 (default: the running one)
  --host-node=PATH  for another architecture: a Node of the same version that runs here (default: the running one)
  --out=DIR         where the executables and their .sha256 files go (default: dist)
  --xz              also write nodeup.xz, which the user data of kOps 1.37 fetches (slow; needs xz)
  --lib-only        write only the bundles in lib/, which the npm package ships`;

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      node: { type: "string" },
      "host-node": { type: "string" },
      out: { type: "string", default: "dist" },
      "lib-only": { type: "boolean" },
      xz: { type: "boolean" },
      help: { type: "boolean" },
    },
  });
  if (values.help) return console.log(USAGE);
  const unknown = positionals.find((name) => !PROGRAMS.includes(name));
  if (unknown !== undefined) throw new Error(`there is no program "${unknown}"\n\n${USAGE}`);
  const embedding = values["lib-only"] ? undefined : await chooseEmbedding(values.node, values["host-node"]);

  const commit = await currentCommit();
  await Promise.all(
    [...new Set(positionals.length > 0 ? positionals : PROGRAMS)].map(async (program) => {
      const bundle = await bundleProgram(program, commit);
      const entry = await writeLibrary(bundle);
      if (!embedding) return;
      const output = `${values.out}/${program}`;
      if ("obstacle" in embedding) {
        await writeLauncher(output, entry);
        console.log(`${output} is a script that runs only on this machine, because ${embedding.obstacle}.`);
        console.log("  For an executable to ship, name an official Node binary with --node=PATH.");
      } else {
        const state = (await writeExecutable(output, bundle, embedding)) ? "built" : "is up to date";
        console.log(`${output} ${state}, with Node ${embedding.node.version} for ${embedding.node.arch} embedded`);
        for (const lack of embedding.tools.lacking) console.log(`  But ${lack}.`);
      }
      await writeChecksum(output);
      if (program !== "nodeup") return;
      // One from an earlier build would not match nodeup.sha256.
      for (const suffix of [".xz", ".xz.sha256"]) await rm(output + suffix, { force: true });
      if (values.xz) await writeChecksum(await writeCompressed(output));
    }),
  );
  if (embedding)
    await writeBuildInfo(values.out, commit, "node" in embedding ? embedding.node.version : process.version);
}

await main().catch((error: Error) => {
  console.error(`build failed: ${error.message}`);
  process.exitCode = 1;
});
