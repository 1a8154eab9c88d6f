import { basename } from "node:path";
import { build, type BuildOptions, type Plugin } from "esbuild";

export const PROGRAMS = ["nodeup", "protokube", "preflight", "nodeboot"];

export interface Bundle {
  readonly program: string;
  readonly code: string;
  /** What it loads on demand, by file name. */
  readonly chunks: Map<string, string>;
  /** The files whose code is in it. */
  readonly sources: Set<string>;
}

const OPTIONS = {
  bundle: true,
  write: false,
  metafile: true,
  platform: "node",
  target: "node20.19",
  format: "cjs",
  // The SDK's ES modules shake; its CommonJS build does not.
  mainFields: ["module", "main"],
  // A script that is run from a code cache cannot import().
  supported: { "dynamic-import": false },
  // Unit files, which nodeup installs.
  loader: { ".service": "text", ".conf": "text", ".path": "text" },
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: "eof",
  logLevel: "warning",
} as const satisfies BuildOptions;

/** Runs in the program: evaluates a chunk from the executable's assets, or from a file beside the bundle. */
const chunkLoader = (name: string): string => `
  const sea = require("node:sea");
  const name = ${JSON.stringify(name)};
  const code = sea.isSea() ? sea.getAsset(name, "utf8") : require("node:fs").readFileSync(__dirname + "/" + name, "utf8");
  require("node:vm").compileFunction(code, ["module", "exports", "require"], { filename: name })(module, exports, require);
`;

/** Bundles each dynamically imported file of an `sdk/` folder apart, so that it is not even parsed until used. */
function sdkChunks(entries: Map<string, string>): Plugin {
  return {
    name: "sdk-chunks",
    setup(plugin) {
      plugin.onResolve({ filter: /^\.\/sdk\// }, ({ path, resolveDir }) => ({
        namespace: "chunk",
        path: `sdk-${basename(path, ".ts")}.cjs`,
        pluginData: `${resolveDir}/${path}`,
      }));
      plugin.onLoad({ filter: /./, namespace: "chunk" }, ({ path, pluginData }) => {
        entries.set(path, pluginData as string);
        return { contents: chunkLoader(path) };
      });
    },
  };
}

/** Libraries try these and do without them. An executable that tried to load one from disk would print a warning. */
const withoutOptional: Plugin = {
  name: "without-optional",
  setup(plugin) {
    plugin.onResolve({ filter: /^(bufferutil|utf-8-validate|encoding)$/ }, ({ path }) => ({
      namespace: "absent",
      path,
    }));
    plugin.onLoad({ filter: /./, namespace: "absent" }, () => ({ contents: 'throw new Error("not bundled")' }));
  },
};

async function compile(entry: string, sources: Bundle["sources"], plugins: Plugin[], commit: string): Promise<string> {
  const define = {
    NODEBOOT_COMMIT: JSON.stringify(commit),
    // undici looks for Node's Headers, and the look alone loads Node's own copy of undici. We use neither.
    "globalThis.Headers": "undefined",
    // Otherwise winston loads the code for its own debug output.
    "process.env.NODE_ENV": JSON.stringify("production"),
  };
  const { outputFiles, metafile } = await build({ ...OPTIONS, entryPoints: [entry], plugins, define });
  for (const { inputs } of Object.values(metafile.outputs))
    for (const [source, { bytesInOutput }] of Object.entries(inputs)) if (bytesInOutput > 0) sources.add(source);
  return asAscii(outputFiles.map((file) => file.text).join(""));
}

/** esbuild leaves regular expressions and comments as they are. One wide character doubles the source in memory. */
function asAscii(code: string): string {
  return code.replace(/[\u0080-\uffff]/g, (wide) => `\\u${wide.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export async function bundleProgram(program: string, commit: string): Promise<Bundle> {
  const [chunks, sources] = [new Map<string, string>(), new Set<string>()];
  const entries = new Map<string, string>();
  const code = await compile(`packages/${program}/src/main.ts`, sources, [sdkChunks(entries), withoutOptional], commit);
  // esbuild loads every chunk that a file names, but keeps the loaders of only those that the program reaches.
  for (const [name, entry] of [...entries].sort())
    if (sources.has(`chunk:${name}`)) chunks.set(name, await compile(entry, sources, [], commit));
  return { program, code, chunks, sources };
}
