// Files that a package, a network plugin or another instance has a claim on.
import { chmodSync, cpSync, rmSync, symlinkSync } from "node:fs";
import t from "tap";
import { inProcess } from "../../../test/support/in-process.ts";
import { startCluster } from "../../../test/support/sandbox.ts";

const PATH = "/etc/tool.conf";
const ASSET = { FileAssets: [{ path: PATH, content: "ours\n", mode: "0644" }] };

async function setUp(t) {
  const { sandbox, worker } = await startCluster(t);
  const { system, log, run } = inProcess(sandbox, worker);
  const tool = { isInstalled: false, content: "version 1" };
  system.overrides.push((line) => {
    if (line.includes("--search"))
      return tool.isInstalled && line.endsWith(PATH) ? { stdout: `tool: ${PATH}\n` } : { status: 1 };
    if (line === "dpkg --verify -- tool")
      return { stdout: worker.read(PATH) === tool.content ? "" : `??5?????? c ${PATH}\n` };
  });
  const runWith = async (settings = {}) => {
    worker.configure((config) => Object.assign(config, { FileAssets: [] }, settings));
    await run();
  };
  return { sandbox, worker, system, log, tool, runWith };
}

t.test("a dropped fileAsset whose path a package has taken since is left, or gives way to the package's", async (t) => {
  for (const setAside of [false, true]) {
    const { worker, log, tool, runWith } = await setUp(t);
    await runWith(ASSET);
    tool.isInstalled = true;
    if (setAside) worker.write(`${PATH}.dpkg-dist`, tool.content);
    await runWith();
    t.same([worker.read(PATH), log.codes.includes("FILE_LEFT")], setAside ? ["version 1", false] : ["ours\n", true]);
  }
});

t.test("it is never rolled back behind an upgrade, and an edit is not taken for one", async (t) => {
  for (const [path, content, expected] of [
    [`${PATH}.dpkg-dist`, "version 2", "version 2"],
    [PATH, "version 2", "version 2"],
    [PATH, "an edit", "version 1"],
  ]) {
    const { worker, tool, runWith } = await setUp(t);
    tool.isInstalled = true;
    worker.write(`${PATH}.rpmnew`, "left from before the image was made");
    worker.write(PATH, "version 1");
    await runWith(ASSET);
    tool.content = "version 2";
    worker.write(path, content);
    await runWith(ASSET);
    t.equal(worker.read(PATH), "ours\n");
    await runWith();
    t.equal(worker.read(PATH), expected);
  }
});

t.test("no package replaces a fileAsset under /usr", async (t) => {
  const { worker, system, runWith } = await setUp(t);
  const path = "/usr/lib/systemd/system/chrony.service";
  system.overrides.push((line) => void (/^apt-get install.* chrony/.test(line) && worker.write(path, "the package's")));
  await runWith({ FileAssets: [{ path, content: "ours\n" }] });
  t.equal(worker.read(path), "ours\n");
});

t.test("a CNI binary that the network plugin has replaced stays, and needs no mirror", async (t) => {
  const { worker, runWith } = await setUp(t);
  await runWith({ InstallCNIAssets: true });
  const [replaced, other] = worker.files().filter((path) => path.startsWith("/opt/cni/bin/"));
  const original = worker.read(other);
  worker.write(replaced, "the plugin's build");
  chmodSync(worker.path(replaced), 0o755);
  for (const path of ["/run", "/var/cache/nodeup"]) rmSync(worker.path(path), { recursive: true });
  await runWith();
  t.notMatch(worker.files().join(), "/var/cache/nodeup/");
  worker.write(other, "");
  await runWith();
  t.same([worker.read(replaced), worker.read(other)], ["the plugin's build", original], "an empty one is repaired");
  // Another archive has no receipt yet.
  rmSync(worker.path("/var/lib/nodeup/installed"), { recursive: true });
  await runWith();
  t.not(worker.read(replaced), "the plugin's build");
});

t.test("a worker on a copy of a control plane's disk keeps none of its keys", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const master = await sandbox.addStoreNode({ role: "ControlPlane" });
  t.match(await master.nodeup().exited, { status: 0 });
  const admin = master.read("/var/lib/kubectl/kubeconfig");
  for (const name of ["etc/kubernetes", "srv", "var/lib"])
    cpSync(master.path(name), worker.path(name), { recursive: true });
  // As kOps's nodeup leaves it, with no record of what was written.
  rmSync(worker.path("/var/lib/nodeup"), { recursive: true });
  worker.write("/home/ubuntu/.kube/config", `${admin}# with an edit\n`);
  worker.write("/home/other/.kube/config", master.read("/var/lib/kube-scheduler/kubeconfig"));
  worker.write("/home/linked/file", "");
  worker.write("/elsewhere/config", admin);
  symlinkSync("../../elsewhere", worker.path("/home/linked/.kube"));
  t.match(await worker.nodeup().exited, { status: 0 });
  t.same(
    worker
      .files()
      .filter((path) => /\.key$|kubeconfig$|\/config$/.test(path) && !path.includes("linked"))
      .sort(),
    [
      "/elsewhere/config",
      "/home/other/.kube/config",
      "/srv/kubernetes/kubelet-server.key",
      "/var/lib/kube-proxy/kubeconfig",
      "/var/lib/kubelet/kubeconfig",
    ],
  );
});
