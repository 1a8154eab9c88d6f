import { X509Certificate } from "node:crypto";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { inProcess } from "../support/in-process.ts";
import { startCluster } from "../support/sandbox.ts";
import { snapshot } from "../support/snapshot.ts";

const STATE = "/var/lib/nodeup/node.json";
const KUBECONFIG = "/var/lib/kubelet/kubeconfig";

async function joinedCluster(t) {
  const cluster = await startCluster(t);
  const node = inProcess(cluster.sandbox, cluster.worker);
  await node.run();
  node.system.takeChanges();
  return { ...cluster, node };
}

t.test("two runs at once take turns, and a reboot needs no server and changes nothing", async (t) => {
  const { sandbox, master, worker } = await startCluster(t);
  sandbox.publish();
  const first = worker.nodeup();
  await first.waitForLog("DNS_NO_RECORD");
  worker.notify = true;
  const second = worker.nodeup();
  await until(() => second.notifications.some((line) => line.includes("another nodeup")));
  sandbox.publish(master);
  t.match(await Promise.all([first.exited, second.exited]), [{ status: 0 }, { status: 0 }]);
  t.notMatch(second.stderr, /\d changed/);
  t.equal(master.controller.calls.length, 2);

  const before = snapshot(worker);
  await Promise.all([master.controller, sandbox.assets, sandbox.aws].map((server) => server.stop()));
  sandbox.dns.inject({ hang: true });
  rmSync(worker.path("/run/nodeup"), { recursive: true });
  t.match(await worker.nodeup("--retries=0").exited, { status: 0 });
  t.same(snapshot(worker), before);
});

t.test("a second run restarts nothing, and clears what a kill left beside finished files", async (t) => {
  const { worker, node } = await joinedCluster(t);
  const before = snapshot(worker);
  for (const path of worker.files().filter((path) => /\/installed\/|kubeconfig$/.test(path))) {
    worker.write(path.replace(/[^/]+$/, ".$&.nodeboot-tmp"), "half");
  }
  await node.run();
  t.same(node.system.takeChanges(), []);
  t.same(snapshot(worker), before);
});

t.test("a run logs each file whose content it replaces, and no other", async (t) => {
  const { worker } = await startCluster(t);
  const replaced = async () => {
    const { status, stderr } = await worker.nodeup().exited;
    t.equal(status, 0);
    return [...stderr.matchAll(/replaced the content of (\S+)/g)].map(([, path]) => path).sort();
  };
  t.same(await replaced(), []);
  const [commented, edited] = ["/etc/containerd/config.toml", "/etc/sysconfig/kubelet"];
  const binaries = ["/usr/bin/containerd", "/usr/local/bin/kubelet"];
  worker.write(commented, `# An operator's comment.\n${worker.read(commented)}`);
  for (const path of [edited, ...binaries]) {
    rmSync(worker.path(path));
    worker.write(path, "something else");
  }
  chmodSync(worker.path("/usr/bin/ctr"), 0o700);
  rmSync(worker.path("/usr/sbin/runc"));
  t.same(await replaced(), [commented, edited, ...binaries]);
});

for (const author of ["us", "kOps"]) {
  t.test(`on a disk copied from a node joined by ${author}, kubelet stops before anything is asked`, async (t) => {
    const { sandbox, master, worker: original } = await joinedCluster(t);
    const copy = await sandbox.addWorker();
    cpSync(original.root, copy.root, { recursive: true });
    if (author === "kOps") rmSync(copy.path("/var/lib/nodeup"), { recursive: true });
    const { system, run, log } = inProcess(sandbox, copy);
    system.units.set("kubelet.service", { active: true, enabled: true });
    sandbox.publish();
    const joining = run();
    await until(() => log.codes.includes("DNS_NO_RECORD"));
    t.match(system.takeChanges().join("\n"), /^systemctl stop.* kubelet.service$/);
    t.notOk(copy.exists(KUBECONFIG));
    sandbox.publish(master);
    await joining;
    t.equal(new X509Certificate(copy.read("/srv/kubernetes/kubelet-server.crt")).subject, `CN=${copy.id}`);
    t.ok(system.units.get("kubelet.service").active);
  });
}

t.test("a 409 is success with valid credentials, ours or kOps's, and is retried without them", async (t) => {
  const { worker } = await joinedCluster(t);
  worker.setReady();
  const leftAlone = async (stderr) => {
    const before = snapshot(worker);
    t.match(await worker.nodeup("--retries=0").exited, { status: 0, stderr });
    t.same(snapshot(worker), before);
  };
  worker.write(STATE, worker.read(STATE).slice(0, 500));
  await leftAlone(/STATE_DAMAGED[^]*already Ready/);
  rmSync(worker.path("/var/lib/nodeup"), { recursive: true });
  await leftAlone(/already Ready/);

  rmSync(worker.path(KUBECONFIG));
  const run = worker.nodeup();
  await run.waitForLog(/409.*no valid credentials.*NODE_ALREADY_READY/);
  worker.setReady(false);
  t.match(await run.exited, { status: 0 });
  t.ok(worker.exists(KUBECONFIG));
});

t.test("a stale hash changes nothing and leaves kubelet alone", async (t) => {
  const { worker, node } = await joinedCluster(t);
  worker.configure((config) => (config.KubeletConfig.maxPods = 17));
  worker.serve("ClusterName: newer\n", { staleHash: true });
  const before = snapshot(worker);
  const stop = new AbortController();
  const running = node.run(stop.signal);
  await until(() => node.log.codes.filter((code) => code.includes("HASH")).length >= 2);
  stop.abort();
  await t.rejects(running);
  t.same(node.system.takeChanges(), []);
  t.same(snapshot(worker), before);
});

t.test("state of format 1 is read, damaged state is replaced, and newer state is refused", async (t) => {
  const { master, worker, node } = await joinedCluster(t);
  const { config, credentials } = JSON.parse(worker.read(STATE));
  const pair = (name) => ({ certificate: credentials[name].certificate, key: credentials[name].key });
  // Spelt out, because disks in the field hold this whatever later versions write.
  const formatOne = {
    version: 1,
    instanceId: worker.id,
    config: { text: config.text, secrets: { dockerconfig: btoa("{}") } },
    credentials: {
      kubelet: pair("kubelet"),
      "kubelet-server": pair("kubelet-server"),
      "kube-proxy": pair("kube-proxy"),
    },
    instanceType: { name: "t3.medium", interfaces: 3, addressesPerInterface: 6, gpuMakers: [] },
  };
  worker.write(STATE, JSON.stringify(formatOne));
  await node.run();
  t.equal(master.controller.calls.length, 2);

  worker.write(STATE, "\0".repeat(100));
  await node.run();
  t.same(
    [node.log.codes.filter((code) => code.startsWith("STATE")), master.controller.calls.length],
    [["STATE_DAMAGED"], 4],
  );

  worker.write(STATE, JSON.stringify({ ...formatOne, version: 99 }));
  const before = snapshot(worker);
  t.match(await worker.nodeup().exited, { status: 2, stderr: /STATE_TOO_NEW/ });
  t.same(snapshot(worker), before);
});
