// What earlier runs wrote, through changes of config, edits, damage and failed runs.
import { chmodSync, existsSync, readlinkSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import t from "tap";
import { inProcess } from "../../../test/support/in-process.ts";
import { startCluster } from "../../../test/support/sandbox.ts";
import { snapshot } from "../../../test/support/snapshot.ts";
import { healthOf } from "../../../test/support/checks.ts";

const HOOK = "/usr/lib/systemd/system/old.service";
const DROP_IN = "/etc/systemd/system/containerd.service.d/limits.conf";
const LEDGER = "/var/lib/nodeup/written.json";
const hooks = [[{ name: "old", manifest: "ExecStart=/bin/true" }], null];
const assets = (...paths) => paths.map((path) => ({ name: path, path, content: "ours\n", mode: "0644" }));

async function setUp(t) {
  const { sandbox, worker } = await startCluster(t);
  const { system, log, run } = inProcess(sandbox, worker);
  /** The commands of one run with these settings. */
  const runWith = async (settings = {}) => {
    worker.configure((config) => Object.assign(config, { Hooks: [], FileAssets: [] }, settings));
    await run();
    return system.takeChanges();
  };
  const there = (...paths) => paths.filter((path) => existsSync(worker.path(path)));
  return { sandbox, worker, system, log, runWith, there };
}

for (const hasLedger of [true, false]) {
  t.test(`what the config drops is stopped and removed, ${hasLedger ? "with" : "without"} a ledger`, async (t) => {
    const { sandbox, worker, system, log, runWith, there } = await setUp(t);
    sandbox.state.secrets.set("dockerconfig", '{"auths":{}}');
    await runWith({ Hooks: hooks, FileAssets: assets(DROP_IN, "/etc/sysctl.d/9.conf", "/etc/edited") });
    worker.write("/etc/edited", "a repair");
    if (!hasLedger) rmSync(worker.path(LEDGER));
    sandbox.state.secrets.delete("dockerconfig");
    const dropped = { KubeProxy: undefined };
    const gone = [HOOK, DROP_IN, "/root/.docker/config.json", "/var/lib/kube-proxy/kubeconfig"];
    gone.push("/etc/kubernetes/manifests/kube-proxy.manifest");
    worker.configure((config) => Object.assign(config, { Hooks: [], FileAssets: [] }, dropped));
    const before = snapshot(worker);
    const { stdout } = await worker.nodeup("--dryrun").exited;
    for (const path of gone) t.match(stdout, `remove ${path}`);
    t.match(stdout, "leave /etc/edited");
    t.same(snapshot(worker), before);

    system.overrides.push((line) => void (/stop .* old/.test(line) && t.same(there(HOOK), [HOOK], "stopped first")));
    const commands = (await runWith(dropped)).join("\n");
    t.match(commands, /disable .* old.service[^]*stop .* old.service[^]*daemon-reload[^]*restart .* containerd/);
    t.match(commands, "sysctl --system");
    t.same(there(...gone, "/etc/edited", "/var/log/kube-proxy.log"), ["/etc/edited", "/var/log/kube-proxy.log"]);
    t.match(JSON.stringify(log), /FILE_LEFT.*\/etc\/edited|\/etc\/edited.*FILE_LEFT/);
    t.same(await runWith(dropped), []);
  });
}

t.test("a worker's new config brings new certificates, and so restarts kubelet", async (t) => {
  const { worker, runWith } = await setUp(t);
  await runWith();
  const before = worker.read("/var/lib/kubelet/kubeconfig");
  t.match((await runWith({ FileAssets: assets("/etc/motd") })).join("\n"), "restart --no-block -- kubelet");
  t.not(worker.read("/var/lib/kubelet/kubeconfig"), before);
});

t.test("what was there before us stays or comes back", async (t) => {
  const { worker, system, runWith } = await setUp(t);
  worker.write("/etc/same", "ours\n");
  worker.write("/etc/other", "the image's");
  chmodSync(worker.path("/etc/other"), 0o640);
  symlinkSync("other", worker.path("/etc/link"));
  worker.write(HOOK, "the image's unit");
  system.overrides.push(
    (line) => void (/^apt-get install/.test(line) && worker.write("/etc/chrony/chrony.conf", "pkg")),
  );
  await runWith({ Hooks: hooks, FileAssets: assets("/etc/same", "/etc/other", "/etc/link") });
  const commands = (await runWith({ NTPUnmanaged: true })).join("\n");
  t.same(
    ["/etc/same", "/etc/other", HOOK, "/etc/chrony/chrony.conf"].map((path) => worker.read(path)),
    ["ours\n", "the image's", "the image's unit", "pkg"],
  );
  t.same([statSync(worker.path("/etc/other")).mode & 0o777, readlinkSync(worker.path("/etc/link"))], [0o640, "other"]);
  t.match(commands, /restart .* chrony/);
  t.notMatch(commands, /stop|disable/);
});

t.test("a file of the system that was replaced before there was a ledger is left", async (t) => {
  const { worker, system, runWith, there } = await setUp(t);
  const paths = ["/etc/ssh/sshd_config", "/etc/packaged"];
  await runWith({ FileAssets: assets(...paths) });
  for (const path of [LEDGER, "/var/lib/nodeup/originals.v1"])
    rmSync(worker.path(path), { recursive: true, force: true });
  await runWith({ FileAssets: assets(...paths) });
  system.overrides.push((line) =>
    /--search -- \/etc\/packaged/.test(line) ? { stdout: "p: /etc/packaged" } : undefined,
  );
  await runWith({ NTPUnmanaged: true });
  paths.push("/etc/chrony/chrony.conf");
  t.same(there(...paths), paths);
});

t.test("a run that is cut short loses neither a removal nor its restart", async (t) => {
  const { sandbox, worker, runWith, there } = await setUp(t);
  await runWith();
  for (const FileAssets of [assets(DROP_IN), []]) {
    const { system, run } = inProcess(sandbox, worker);
    const end = new AbortController();
    system.overrides.push((line) => void (/daemon-reload/.test(line) && end.abort(new Error("killed"))));
    worker.configure((config) => Object.assign(config, { FileAssets }));
    await t.rejects(run(end.signal));
    t.equal(there(DROP_IN).length, FileAssets.length);
  }
  t.match((await runWith()).join("\n"), /restart .* containerd/);
});

t.test("a dropped volume stays mounted, and skipInstall leaves containerd its files", async (t) => {
  const { worker, system, runWith, there } = await setUp(t);
  system.overrides.push((line) => (line.startsWith("blkid -p") ? { stdout: "TYPE=xfs\nUUID=u\n" } : undefined));
  await runWith({ VolumeMounts: [{ device: "/dev/nvme1n1", filesystem: "xfs", path: "/data" }] });
  worker.write("/data/kept", "data");
  const commands = await runWith({
    VolumeMounts: [],
    containerdConfig: { skipInstall: true, sandboxImage: "registry.test/pause:3" },
  });
  t.notMatch(commands.join("\n"), /mount|containerd/);
  const kept = ["/data/kept", "/usr/lib/systemd/system/containerd.service", "/etc/containerd/config.toml"];
  t.same(there(...kept, "/etc/systemd/system/kubelet.service.d/50-nodeup-volumes.conf"), kept);
  t.notOk(worker.exists("/etc/systemd/system/data.mount.d/50-nodeup-uuid.conf"), "its pin goes");
});

t.test("a fileAsset over an archive's member settles, and the member comes back", async (t) => {
  const { worker, runWith } = await setUp(t);
  const over = { FileAssets: assets("/usr/bin/ctr") };
  await runWith(over);
  t.same([await runWith(over), worker.read("/usr/bin/ctr")], [[], "ours\n"]);
  await runWith();
  t.not(worker.read("/usr/bin/ctr"), "ours\n");
  t.same(await runWith(), []);
});

t.test("a mode alone restarts nothing, and damage that keeps size and time is found and repaired", async (t) => {
  const { worker, runWith } = await setUp(t);
  await runWith();
  const paths = ["/etc/containerd/config.toml", "/usr/bin/ctr", "/usr/local/bin/kubelet"];
  const modes = () => paths.map((path) => statSync(worker.path(path)).mode);
  const [right, kubelet] = [modes(), worker.read(paths[2])];
  for (const path of paths) chmodSync(worker.path(path), 0o666);
  t.same([await runWith(), modes()], [[], right]);

  for (const rebooted of [false, true]) {
    const { size, mtimeMs } = statSync(worker.path(paths[2]));
    worker.write(paths[2], "0".repeat(size));
    chmodSync(worker.path(paths[2]), 0o755);
    utimesSync(worker.path(paths[2]), mtimeMs / 1000, mtimeMs / 1000);
    t.match((await worker.nodeup("--dryrun").exited).stdout, `install ${paths[2]}`);
    if (rebooted) rmSync(worker.path("/run/nodeup"), { recursive: true });
    t.match((await runWith()).join("\n"), /restart .* kubelet/);
    t.equal(worker.read(paths[2]), kubelet);
  }
});

t.test("receipts without stamps, and copied files, need no download", async (t) => {
  const { worker, runWith } = await setUp(t);
  await runWith();
  for (const path of worker.files().filter((path) => path.startsWith("/var/lib/nodeup/installed/")))
    worker.write(path, worker.read(path).replace(/,"stamp":"[^"]*"/g, ""));
  utimesSync(worker.path("/usr/bin/ctr"), 1, 1);
  for (const path of ["/run/nodeup", "/var/cache/nodeup"]) rmSync(worker.path(path), { recursive: true });
  t.notMatch((await runWith()).join("\n"), /containerd|kubelet/);
  t.notMatch(worker.files().join(), "/var/cache/nodeup/");
});

t.test("the agent watches every member of an archive", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const { services, run } = inProcess(sandbox, worker);
  await run();
  worker.write("/usr/bin/ctr", "replaced");
  t.same((await healthOf(services)).drifted, ["/usr/bin/ctr has been changed"]);
});

t.test("a dropped hook that systemd will not turn off is reported, and the run carries on", async (t) => {
  const { system, log, runWith, there } = await setUp(t);
  await runWith({ Hooks: hooks });
  system.overrides.push((line) => (/(disable|stop) .* old/.test(line) ? { status: 4, stderr: "Refused." } : undefined));
  await runWith({ FileAssets: assets("/etc/new") });
  t.same(there(HOOK, "/etc/new"), ["/etc/new"]);
  t.match(JSON.stringify(log), "HOOK_FAILED");
});

t.test("a file that cannot be placed is refused before anything changes", async (t) => {
  const { worker, system, runWith, there } = await setUp(t);
  await runWith({ Hooks: hooks, FileAssets: assets("/etc/old") });
  worker.write("/etc/folder/file", "the image's");
  for (const path of ["/etc/folder", "/etc/folder/file/a/b"]) {
    await t.rejects(runWith({ FileAssets: assets("/etc/new", path) }), { code: "PATH_OCCUPIED" });
    t.same(there(HOOK, "/etc/old", "/etc/new"), [HOOK, "/etc/old"]);
    t.same(system.takeChanges(), []);
  }
  await runWith({ FileAssets: assets("/etc/old/inside") });
  t.equal(worker.read("/etc/old/inside"), "ours\n", "a file that is dropped is no obstacle");
});
