// Debian 12 has the oldest systemd of the lab. The installer is that of kOps up to 1.34, which waits for the unit.
import { cpSync, readFileSync } from "node:fs";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { stageProvisioning } from "./support/provision.ts";
import { assertBootEnds, assertJoins, NODEUP_UNIT, startLabCluster } from "./support/scenario.ts";
import { DEBIAN_12, PROJECT } from "./support/tools.ts";
import { KOPS_NODEUP_RAN, userData } from "./support/user-data.ts";

let image: readonly string[];

await t.test("the image for every role is provisioned", async (t) => {
  const { lab, worker } = await startLabCluster(t);
  const root = await GuestRoot.create(lab, worker, { image: [DEBIAN_12] });
  const guest = await Container.boot(lab, root);
  t.match(await guest.sh("systemctl --version"), /^systemd 252 /);
  await guest.sh(stageProvisioning(root, "any"));
  const units = "/usr/lib/systemd/system/{kops-configuration,nodeup-,protokube-}*.{service,path}";
  t.match(await guest.attempt(`shopt -s nullglob; systemd-analyze verify --man=no ${units}`), {
    status: 0,
    stderr: /^$/,
  });
  await guest.stop();
  image = root.layers;
});

const boot = async ({ lab, worker }) =>
  Container.boot(
    lab,
    await GuestRoot.create(lab, worker, { image, userData: userData(lab, worker, { blocks: true }) }),
  );

t.jobs = 2;

t.test("the installer waits while the controller is down, and the node joins, reloads and reboots", async (t) => {
  const cluster = await startLabCluster(t);
  await cluster.master.controller.stop();
  const guest = await boot(cluster);
  await guest.until(`pgrep -f '^systemctl restart ${NODEUP_UNIT}$'`);
  await guest.until(`systemctl show -P StatusText ${NODEUP_UNIT} | grep refused`);
  await cluster.master.controller.start();
  await assertBootEnds(t, guest);
  await assertJoins(t, guest);
  t.notOk(guest.root.exists(KOPS_NODEUP_RAN));
  t.has(await guest.show("protokube-dns"), { ActiveState: "inactive" });

  const { MainPID } = await guest.show(NODEUP_UNIT);
  await guest.until(`grep -q NODEBOOT_REEXEC_STATE /proc/${MainPID}/environ`);
  await guest.sh(`rm /etc/crictl.yaml; systemctl reload ${NODEUP_UNIT}`);
  await guest.until("test -e /etc/crictl.yaml");
  t.has(await guest.show(NODEUP_UNIT), { MainPID, NRestarts: "0" });

  await cluster.master.controller.stop();
  await guest.reboot();
  await assertBootEnds(t, guest);
  await assertJoins(t, guest);
});

t.test("a warm pool's hook, which waits for cloud-init, does not hold the installer up", async (t) => {
  const cluster = await startLabCluster(t, { lifecycleHook: "kops-warmpool", targetLifecycleState: "Warmed:Stopped" });
  cluster.worker.configure((config) => (config.EnableLifecycleHook = true));
  await assertBootEnds(t, await boot(cluster));
  await t.resolves(until(() => cluster.sandbox.aws.autoScaling.completed.length > 0, 120_000));
});

t.test("a refused config is handed over while the installer waits", async (t) => {
  const cluster = await startLabCluster(t);
  cluster.worker.configure((config) => (config.usesLegacyGossip = true));
  const guest = await boot(cluster);
  await assertBootEnds(t, guest);
  t.ok(guest.root.exists(KOPS_NODEUP_RAN));
  await t.resolves(
    guest.until(`grep -F 'nodeup_hand_over_reason{code="UNSUPPORTED"} 1' /run/nodeboot/metrics/nodeup/*`),
  );
});

t.test("a control plane's protokube publishes the record from within its unit's sandbox", async (t) => {
  const { lab, sandbox } = await startLabCluster(t);
  const master = await lab.addControlPlane();
  const root = await GuestRoot.create(lab, master, { image, address: lab.spareAddress() });
  root.write("/etc/sysconfig/protokube-dns", "PROTOKUBE_CONDITION=\n");
  await Container.boot(lab, root);
  await t.resolves(until(() => sandbox.record().includes(master.address), 120_000));
});

t.test("the manual's upgrade in place installs every unit, and leaves kubelet and kOps's unit alone", async (t) => {
  const guest = await boot(await startLabCluster(t));
  await assertBootEnds(t, guest);
  await assertJoins(t, guest);
  for (const path of ["images", "systemd", "dist/nodeup", "dist/protokube"])
    cpSync(`${PROJECT}/${path}`, guest.root.path(`/srv/release/${path}`), { recursive: true });
  const manual = readFileSync(`${PROJECT}/docs/upgrading.md`, "utf8");
  const [, commands] = /^### In place$[^]*?```sh\n([^]*?)```/m.exec(manual);
  const files = [
    "/usr/lib/systemd/system/{nodeup-*,protokube-*.{path,service},protokube-dns.service.d/*}",
    "/etc/systemd/system/kops-configuration.service.d/* /etc/needrestart/conf.d/*",
  ].join(" ");
  const state = () =>
    guest.sh(`cat ${files} /usr/lib/systemd/system/${NODEUP_UNIT}; systemctl show -P MainPID kubelet`);
  const [before, { InvocationID }] = [await state(), await guest.show(NODEUP_UNIT)];
  await guest.sh(`for file in ${files}; do echo '# an older one' >>$file; done`);
  await guest.sh("rm /usr/lib/systemd/system/{nodeup-read-ahead.service,protokube-dns-role.path}");

  await guest.sh("mv /srv/release/dist/nodeup /srv/right; echo 'exit 1' >/srv/release/dist/nodeup");
  t.match(await guest.attempt("/srv/release/images/provision.sh upgrade"), { status: 2, stderr: "does not run" });
  await guest.sh("nodeup --version; mv /srv/right /srv/release/dist/nodeup");

  await guest.sh(`sudo printenv AWS_EC2_METADATA_SERVICE_ENDPOINT AWS_ENDPOINT_URL; cd /srv/release; ${commands}`);
  await guest.until(`test $(systemctl show -P InvocationID ${NODEUP_UNIT}) != ${InvocationID}`);
  await assertJoins(t, guest);
  t.equal(await state(), before);
  t.not(await guest.sh("cat /etc/machine-id"), "");
});
