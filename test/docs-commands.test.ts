// Runs every command of our programs that the manual prints, against the sandbox. The lab runs Packer's and systemd's.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { ApiServer, Operator, until } from "@nodeboot/sandbox";
import t from "tap";
import { startCluster } from "./support/sandbox.ts";

const PAGES = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)];
const PROGRAM = /(?:^|[|&] |sudo )(?:dist\/)?((?:nodeup|protokube|nodeboot|preflight)(?: [^|&#>]*|$))/g;
const FIXTURES = "test/e2e/preflight/fixtures";

/** The lines of shell blocks, and the spans of code in the text. */
function codeOf(page) {
  const text = readFileSync(page, "utf8");
  const blocks = [...text.matchAll(/^ *```sh\n([^]*?)```/gm)].flatMap(([, block]) => block.split("\n"));
  const spans = [...text.replace(/^ *```[^]*?```/gm, "").matchAll(/`([^`]+)`/g)].map(([, span]) => span);
  return [...blocks, ...spans.filter((span) => span.includes(" "))].map((line) => line.replace(/\s+/g, " ").trim());
}

const commands = new Set(
  PAGES.flatMap(codeOf).flatMap((line) => [...line.matchAll(PROGRAM)].map(([, command]) => command.trim())),
);
const { sandbox, master, worker } = await startCluster(t);
const api = await new ApiServer(sandbox).start();
t.teardown(() => api.stop());
const [controlPlane, operator] = [await sandbox.addStoreNode({ role: "ControlPlane" }), new Operator(sandbox)];
await Promise.all([worker.nodeup().exited, controlPlane.nodeup().exited, operator.logInTo(api)]);

mkdirSync(`${master.directory}/out/terraform`, { recursive: true });
for (const name of ["network.yaml", "control-plane.yaml", "node-pool.yaml", "out/terraform/cluster.yaml"])
  copyFileSync(`${FIXTURES}/${name === "network.yaml" ? name : "cluster.kops.yaml"}`, `${master.directory}/${name}`);
writeFileSync(`${master.directory}/masters-policy.json`, (await master.protokube("policy").exited).stdout);
writeFileSync(`${worker.directory}/config.yaml`, sandbox.state.configs.get(worker.group));

/** What stands for the reader's own values. */
const VALUES = [
  [/--cluster=\S+/, `--cluster=${sandbox.cluster}`],
  [/"\$KOPS_STATE_STORE"/, "s3://state"],
  [/COMMAND/, "status"],
  [/FILE\.tar\.gz|\/var\/tmp\/node\.tar\.gz/, "node.tar.gz"],
  [/bake FILE/, `bake ${worker.directory}/config.yaml`],
  [/test\/e2e/, `${process.cwd()}/test/e2e`],
];
/** These are only named in the text, and need more words to run. */
const NAMED = /^(nodeup (bake|bundle|token)|nodeboot (fleet|images))$/;

async function start(program, args) {
  const dns = `--dns-server=${sandbox.dns.address}`;
  for (const { id } of sandbox.cloud.instances.values())
    api.nodes.set(id, { conditions: [{ type: "Ready", status: "True" }], nodeInfo: { kubeletVersion: api.version } });
  if (program === "nodeboot") return operator.nodeboot(...args);
  if (program === "protokube") return master.protokube(...args, dns);
  if (program === "preflight") {
    const input = `${process.cwd()}/${FIXTURES}/cluster.kops.yaml`;
    return master.run("/bin/sh", "-c", `exec "$@" <${input}`, "sh", `${sandbox.distDirectory}/preflight`, ...args);
  }
  if (args[0] === "renew") return controlPlane.nodeup(...args);
  const isForNewMachine = /bake|launch|--install/.test(args.join());
  return (isForNewMachine ? await sandbox.addWorker() : worker).nodeup(...args);
}

t.test("each command runs", { timeout: 300_000 }, async (t) => {
  t.ok(commands.size > 30);
  for (const command of commands) {
    const filled =
      VALUES.reduce((text, [from, to]) => text.replace(from, to), command) + (NAMED.test(command) ? " --help" : "");
    const [program, ...args] = execFileSync("sh", ["-c", `printf '%s\\n' ${filled}`], { encoding: "utf8" })
      .trim()
      .split("\n");
    const run = await start(program, args);
    if (/^(protokube|nodeup watch)$/.test(command)) {
      await until(() => /watching|keeping/.test(run.stderr) || run.result, 60_000);
      run.signal("SIGTERM");
    }
    const { status, stderr } = await run.exited;
    // 1 is an answer, such as "not healthy". 2 says that the command could not be used.
    t.ok((status === 0 || status === 1) && !/UNEXPECTED|USAGE/.test(stderr), command, { status, stderr });
  }
});
