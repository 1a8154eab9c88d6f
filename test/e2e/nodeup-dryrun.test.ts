import { chmodSync } from "node:fs";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";
import { snapshot } from "../support/snapshot.ts";

t.test("a dry run shows a diff for each file that would change, and no secret", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  sandbox.state.secrets.set("dockerconfig", '{"auths":{"r.test":{"auth":"hunter2"}}}');
  worker.configure((config) => {
    config.FileAssets = [
      { name: "key", path: "/etc/app/key", content: "hunter2" },
      { name: "motd", path: "/etc/motd", content: "welcome\n", mode: "0644" },
    ];
    config.Hooks = [[{ name: "h", execContainer: { image: "r.test/h", environment: { NOTE: "welcome" } } }], null];
  });
  worker.write("/etc/containerd/config.toml", 'password = "hunter2"\n');
  chmodSync(worker.path("/etc/containerd/config.toml"), 0o600);
  worker.write("/etc/crictl.yaml", "by hand\n");
  const first = await worker.nodeup("--dryrun").exited;
  t.match(first.stdout, /create \/etc\/motd \(mode 0644\)\n.*--show-content prints it/);
  t.match(first.stdout, /change \/etc\/crictl.yaml .*\n.*@@.*\n +-\(what is there now[^]*\+runtime-endpoint/);
  t.notMatch(first.stdout, /welcome|by hand/);
  const asked = (await worker.nodeup("--dryrun", "--show-content").exited).stdout;
  t.match(asked, /create \/etc\/motd \(mode 0644\)\n.*@@.*\n +\+welcome/);
  t.match(asked, /-by hand/);
  t.match(asked, /\+ExecStart=.*r.test\/h/);
  t.notMatch(asked, "hunter2", "keys and logins stay masked");
  t.match(first.stdout, /request certificates: .*kubelet/);
  t.match(first.stdout, /Skipped under --root:[^]*install packages: .*chrony/);
  t.notMatch(first.stdout + (await worker.nodeup("--dryrun", "--output=json").exited).stdout, "hunter2");

  await worker.nodeup().exited;
  t.match((await worker.nodeup("--target=dryrun").exited).stdout, /\n0 of \d+ tasks would change/);
  worker.write("/etc/motd", "edited\n");
  worker.write("/usr/bin/ctr", "replaced");
  chmodSync(worker.path("/var/lib/kubelet/kubeconfig"), 0o644);
  const before = snapshot(worker);
  const { stdout } = await worker.nodeup("--dryrun", "--show-content").exited;
  for (const line of [
    /-edited\n +\+welcome/,
    /install \/usr\/bin\/ctr from/,
    /kubeconfig \(mode 0644 -> 0400\)/,
    /\n3 of/,
  ])
    t.match(stdout, line);
  t.same(snapshot(worker), before);
});

t.test("what cannot be built is refused by name, before any change", async (t) => {
  const cases = {
    ConfigBase: (_, boot) => (boot.InstanceGroupRole = "ControlPlane"),
    gce: (_, boot) => (boot.CloudProvider = "gce"),
    gossip: (config) => (config.usesLegacyGossip = true),
    alpine: (_config, _boot, worker) => worker.write("/etc/os-release", "ID=alpine\nVERSION_ID=3.21.0\n"),
  };
  const { sandbox } = await startCluster(t);
  for (const [name, edit] of Object.entries(cases)) {
    const worker = await sandbox.addWorker();
    worker.configure((config, boot) => edit(config, boot, worker));
    const before = snapshot(worker);
    t.match(await worker.nodeup().exited, { status: 2, stderr: new RegExp(`${name}.*code=UNSUPPORTED`, "i") }, name);
    t.same(snapshot(worker), before);
  }
});
