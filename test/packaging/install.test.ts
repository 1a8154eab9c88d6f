import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Operator } from "@nodeboot/sandbox";
import t from "tap";
import manifest from "../../package.json" with { type: "json" };
import { startSandbox } from "../support/sandbox.ts";
import { must, scratch } from "./support.ts";

t.setTimeout(900_000);
const work = scratch(t);
const NPM_INSTALL = ["npm", "install", "--no-audit", "--no-fund", "--prefer-offline"];

async function install(name: string, source: string) {
  const project = join(work, name);
  mkdirSync(project);
  await must(project, "npm", "init", "--yes");
  await must(project, ...NPM_INSTALL, source);
  return join(project, "node_modules");
}

async function checkInstalled(t, modules: string) {
  const shipped = (path: string) => join(modules, "nodeboot", path);
  t.same(
    readdirSync(modules).filter((name) => !name.startsWith(".")),
    ["nodeboot"],
    "it has no dependencies",
  );
  for (const path of ["LICENSE", "docs/nodeup.md", "images/provision.sh", "systemd/protokube-dns.service"])
    t.ok(existsSync(shipped(path)), `it ships ${path}`);
  const licences = readFileSync(shipped("lib/nodeup/THIRD-PARTY-LICENSES.txt"), "utf8");
  t.match(licences, /^==== undici .*\n\nMIT License/m);
  t.match(licences, /^==== @aws-sdk\/client-ec2 .*\n\nApache License/m, "the chunks' licences are there too");
  for (const program of Object.keys(manifest.bin))
    t.match(await must(work, join(modules, ".bin", program), "--version"), `${program} ${manifest.version} `);

  t.notOk("os" in JSON.parse(readFileSync(shipped("package.json"), "utf8")), "it installs on macOS too");

  const sandbox = await startSandbox(t, { distDirectory: join(modules, ".bin") });
  const [master, worker] = [await sandbox.addControlPlane(), await sandbox.addWorker()];
  for (const machine of [master, worker]) machine.env.PATH = `${dirname(process.execPath)}:/usr/bin:/bin`;
  t.match(await master.protokube("--once").exited, { status: 0 });
  t.same(sandbox.record(), [master.address], "protokube loads the SDK's chunks and publishes the record");
  const agent = worker.nodeup("--daemon");
  await agent.waitForLog(/is configured \(/, 60_000);
  t.ok(worker.exists("/var/lib/kubelet/kubeconfig"));
  t.equal((await agent.stop()).status, 0, "the agent joins, and stops");
  const operator = new Operator(sandbox);
  t.match(await operator.fleet("--metrics-file=fleet.prom").exited, { status: 0, stdout: "2 booting" });
  t.match(await operator.nodeboot("images", "s3://none").exited, { status: 1, stdout: "Not covered: s3://none/" });
  const manifestFile = resolve("test/e2e/preflight/fixtures/cluster.kops.yaml");
  t.match(await master.run(join(modules, ".bin/preflight"), manifestFile).exited, { stdout: /^\d+ errors?, /m });
}

t.test("the tarball installs outside the checkout", async (t) => {
  await must(".", "npm", "pack", `--pack-destination=${work}`);
  await checkInstalled(t, await install("from-tarball", join(work, `nodeboot-${manifest.version}.tgz`)));
});

t.test("a git URL installs outside the checkout", async (t) => {
  // A repository of the working tree, so that edits count before they are committed.
  const git = ["git", `--git-dir=${work}/source.git`, "-c", "user.name=Test", "-c", "user.email=test@example.com"];
  await must(".", ...git, "init", "--bare");
  await must(".", ...git, "--work-tree=.", "add", ".");
  await must(".", ...git, "--work-tree=.", "commit", "--message=Source");
  await checkInstalled(t, await install("from-git", `git+file://${work}/source.git`));
});
