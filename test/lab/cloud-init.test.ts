import { setTimeout as sleep } from "node:timers/promises";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { stageProvisioning } from "./support/provision.ts";
import { assertBootEnds, assertJoins, NODEUP_UNIT, startLabCluster } from "./support/scenario.ts";
import { KOPS_NODEUP_RAN, userData, type UserDataOptions } from "./support/user-data.ts";

const KOPS_NODEUP = /\/kops\/.*nodeup$/;
const OFF_SWITCH = "/etc/nodeboot/disabled";

let image: readonly string[];

await t.test("a worker image is provisioned", async (t) => {
  const { lab, worker } = await startLabCluster(t);
  const root = await GuestRoot.create(lab, worker);
  const guest = await Container.boot(lab, root);
  await guest.sh(`apt-get update; apt-get install --yes iptables logrotate; ${stageProvisioning(root, "worker")}`);
  await guest.stop();
  t.ok(root.exists("/usr/local/bin/nodeup"));
  image = root.layers;
});

const rootFor = ({ lab, worker }, options?: UserDataOptions) =>
  GuestRoot.create(lab, worker, { image, userData: userData(lab, worker, options) });
const boot = async (cluster, options?: UserDataOptions) => Container.boot(cluster.lab, await rootFor(cluster, options));
const launcherLog = (guest) => guest.journal("-u nodeup-launcher.service");
const certificateRequests = ({ controller }) => controller.calls.filter(({ kind }) => kind === "certificates");

async function assertOursJoins(t, guest) {
  await assertBootEnds(t, guest);
  await assertJoins(t, guest);
  t.match(guest.root.read(`/usr/lib/systemd/system/${NODEUP_UNIT}`), "Type=oneshot", "kOps's installer has run");
  t.notOk(guest.root.exists(KOPS_NODEUP_RAN));
}

async function assertHandsOver(t, guest, code, runs = 1) {
  await assertBootEnds(t, guest);
  t.match(await guest.show(NODEUP_UNIT), {
    ActiveState: /^active/,
    StatusText: `kOps's nodeup has set this node up, because of ${code}`,
  });
  // A refusal can fall between kOps's installer writing its unit and restarting ours, and each start hands over.
  const command = "--conf=/opt/kops/conf/kube_env.yaml --v=8\n";
  t.match(guest.root.read(KOPS_NODEUP_RAN), new RegExp(`^(${command}){${runs},${runs + 1}}$`));
  t.match(await guest.journal("-t nodeup -p warning"), new RegExp(`${code}.*HANDED_OVER`));
  t.notOk(guest.root.exists("/var/lib/kubelet"), "ours has set nothing up");
}

t.jobs = 3;

t.test("a controller that is down for longer than systemd's default timeout holds up only the join", async (t) => {
  const cluster = await startLabCluster(t);
  await cluster.master.controller.stop();
  const guest = await boot(cluster);
  await guest.until("test -e /run/cloud-init/result.json");
  await guest.until(`test $(systemctl show -P SubState ${NODEUP_UNIT}) = start`);
  const { InvocationID } = await guest.show(NODEUP_UNIT);
  await sleep(95_000);
  t.has(await guest.show(NODEUP_UNIT), { ActiveState: "activating", InvocationID });
  await cluster.master.controller.start();
  await assertOursJoins(t, guest);
  t.has(await guest.show(NODEUP_UNIT), { InvocationID });
});

t.test("plain: the join starts ahead of user data, outlives a restart in mid-run, and a reboot", async (t) => {
  const cluster = await startLabCluster(t);
  const { sandbox, master } = cluster;
  const releaseInstaller = sandbox.assets.inject({ action: KOPS_NODEUP, status: 503 });
  const releaseKubelet = sandbox.assets.inject({ action: /kubelet$/, hang: true });
  const guest = await boot(cluster);
  await until(() => sandbox.assets.calls.some(({ action }) => action.endsWith("kubelet")), 120_000);
  t.match(await launcherLog(guest), "without waiting for user data");
  const [first, cloudFinal] = [await guest.show(NODEUP_UNIT), await guest.show("cloud-final.service")];
  t.ok(Number(first.InactiveExitTimestampMonotonic) <= Number(cloudFinal.InactiveExitTimestampMonotonic));
  t.equal(first.ActiveState, "activating");

  releaseInstaller();
  await guest.until("test -e /run/cloud-init/result.json");
  releaseKubelet();
  await assertOursJoins(t, guest);
  t.not((await guest.show(NODEUP_UNIT)).InvocationID, first.InvocationID, "the installer has restarted it");
  t.equal(await guest.journal("-t nodeup -p err"), "");

  await master.controller.stop();
  const downloads = sandbox.assets.calls.length;
  await guest.reboot();
  await assertOursJoins(t, guest);
  t.equal(sandbox.assets.calls.length, downloads, "a reboot needs neither the controller nor a download");
});

t.test("a reboot before the controller has ever answered ends in a join too", async (t) => {
  const cluster = await startLabCluster(t);
  await cluster.master.controller.stop();
  const guest = await boot(cluster);
  await guest.until("test -e /run/cloud-init/result.json");
  await guest.reboot();
  await guest.until(`systemctl show -P StatusText ${NODEUP_UNIT} | grep refused`);
  await cluster.master.controller.start();
  await assertOursJoins(t, guest);
});

t.test("compressed: a restart after the join leaves kubelet and its certificates alone", async (t) => {
  const cluster = await startLabCluster(t);
  const releaseInstaller = cluster.sandbox.assets.inject({ action: KOPS_NODEUP, status: 503 });
  const guest = await boot(cluster, { compressed: true });
  await assertJoins(t, guest);
  const pids = () => guest.sh("systemctl show -P MainPID kubelet containerd");
  const [before, { InvocationID }] = [await pids(), await guest.show(NODEUP_UNIT)];
  cluster.worker.setReady();

  releaseInstaller();
  await assertOursJoins(t, guest);
  t.not((await guest.show(NODEUP_UNIT)).InvocationID, InvocationID);
  t.equal(await pids(), before);
  t.equal(certificateRequests(cluster.master).length, 1);
});

t.test("multipart: an earlier part runs before the join, and a later one may wait for it", async (t) => {
  const parts = {
    "a-first.sh": `#!/bin/sh\nsystemctl show -P ActiveState ${NODEUP_UNIT} >/run/first-saw\n`,
    "z-last.sh": "#!/bin/sh\nuntil systemctl is-active kubelet; do sleep 1; done\n",
  };
  const guest = await boot(await startLabCluster(t), { parts });
  await assertOursJoins(t, guest);
  t.match(await launcherLog(guest), /leaving the start to user data.*further parts/);
  t.equal(await guest.sh("cat /run/first-saw"), "inactive");
});

t.test("with a proxy: the join waits for its settings, and downloads through it", async (t) => {
  const cluster = await startLabCluster(t);
  const { sandbox, lab, worker } = cluster;
  sandbox.proxy.hosts.set("downloads.test", lab.network.gateway);
  worker.configure(({ Assets }) => {
    Assets.amd64 = Assets.amd64.map((asset) => asset.replace(lab.network.gateway, "downloads.test"));
  });
  const guest = await boot(cluster, { proxy: { url: sandbox.proxy.url, excludes: "localhost,127.0.0.1" } });
  await assertOursJoins(t, guest);
  t.match(await launcherLog(guest), /leaving the start to user data.*proxy settings/);
  const targets = new Set(sandbox.proxy.calls.map(({ action }) => action));
  t.ok(targets.has(`downloads.test:${sandbox.assets.port}`));
  t.notOk(targets.has(worker.imds.authority));
});

t.test("a warm pool's hook is completed only after cloud-init has finished", async (t) => {
  const cluster = await startLabCluster(t, { lifecycleHook: "kops-warmpool", targetLifecycleState: "Warmed:Stopped" });
  const { sandbox, worker } = cluster;
  const { completed } = sandbox.aws.autoScaling;
  worker.configure((config) => (config.EnableLifecycleHook = true));
  const releaseInstaller = sandbox.assets.inject({ action: KOPS_NODEUP, status: 503 });
  const guest = await boot(cluster);
  await guest.until(`systemctl is-active ${NODEUP_UNIT}`);
  await sleep(5000);
  t.same(completed, []);

  releaseInstaller();
  await until(() => completed.length > 0, 120_000);
  const finishedAt = 1000 * Number(await guest.sh("stat --dereference --format=%.3Y /run/cloud-init/result.json"));
  t.ok(completed[0].at >= finishedAt);
  await assertBootEnds(t, guest);
  t.has(await guest.show("kubelet"), { ActiveState: "inactive" });

  worker.instance.targetLifecycleState = "InService";
  worker.instance.pendingHooks.add("kops-warmpool");
  await guest.reboot();
  await assertOursJoins(t, guest);
  await until(() => completed.length === 2, 120_000);
});

t.test("a refused config goes to kOps's nodeup once user data has installed it, and after a reboot", async (t) => {
  const cluster = await startLabCluster(t);
  cluster.worker.configure((config) => (config.usesLegacyGossip = true));
  const releaseInstaller = cluster.sandbox.assets.inject({ action: KOPS_NODEUP, status: 503 });
  const guest = await boot(cluster);
  await guest.until(`systemctl is-failed ${NODEUP_UNIT}`);
  t.match(await guest.journal("-t nodeup -p err"), /usesLegacyGossip.*HAND_OVER_PENDING/);
  releaseInstaller();
  await assertHandsOver(t, guest, "UNSUPPORTED");

  await guest.reboot();
  await assertHandsOver(t, guest, "UNSUPPORTED", 2);
});

t.test("keys from a newer kOps go to its nodeup", async (t) => {
  const cluster = await startLabCluster(t);
  cluster.worker.configure((config) => (config.SomethingNew = true));
  await assertHandsOver(t, await boot(cluster, { parts: { "other.sh": "#!/bin/sh\n" } }), "CONFIG_NEWER");
});

t.test("the off switch, as a file", async (t) => {
  const cluster = await startLabCluster(t);
  const root = await rootFor(cluster);
  root.write(OFF_SWITCH, "");
  await assertHandsOver(t, await Container.boot(cluster.lab, root), "SWITCHED_OFF");
  t.same(cluster.master.controller.calls, []);
});

t.test("the off switch, as a fileAsset", async (t) => {
  const cluster = await startLabCluster(t);
  cluster.worker.configure((config) => (config.FileAssets = [{ name: "off", path: OFF_SWITCH, content: "off" }]));
  await assertHandsOver(t, await boot(cluster), "SWITCHED_OFF");
  t.same(certificateRequests(cluster.master), []);
});
