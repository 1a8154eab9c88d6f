import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { ApiServer, until } from "@nodeboot/sandbox";
import t from "tap";
import { plan } from "../../packages/plan/test/plan-fixture.ts";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { Lab } from "./support/lab.ts";
import { stageProvisioning } from "./support/provision.ts";
import { assertBootEnds, assertJoins, NODEUP_UNIT, startLabCluster } from "./support/scenario.ts";
import { BASE_ROOT, NEEDRESTART, PROJECT } from "./support/tools.ts";
import { userData } from "./support/user-data.ts";

const PROTOKUBE_UNIT = "protokube-dns.service";
const WATCHDOG_SECONDS = 10;
const CLEAN = { status: 0, stdout: "", stderr: "" };
const WITH_NEEDRESTART = [NEEDRESTART, BASE_ROOT];
t.jobs = 3;

const waitForLog = (guest, unit, text) => guest.until(`journalctl -b -u ${unit} | grep -F '${text}'`);

async function assertWatchdogWorks(t, guest, unit) {
  t.equal((await guest.show(unit)).WatchdogUSec, "3min");
  guest.root.write(`/etc/systemd/system/${unit}.d/sooner.conf`, `[Service]\nWatchdogSec=${WATCHDOG_SECONDS}\n`);
  await guest.sh(`systemctl daemon-reload; systemctl restart ${unit}`);
  const { MainPID } = await guest.show(unit);
  await sleep(WATCHDOG_SECONDS * 1500);
  t.has(await guest.show(unit), { MainPID, NRestarts: "0" }, "a healthy process feeds it");

  await guest.sh(`kill -STOP ${MainPID}`);
  await guest.until(`test $(systemctl show -P NRestarts ${unit}) = 1 && systemctl is-active ${unit}`);
  t.match(await guest.journal(`-u ${unit}`), "Failed with result 'watchdog'");
  t.not((await guest.show(unit)).MainPID, MainPID);
}

async function assertStaysFailed(t, guest, unit) {
  await guest.until(`systemctl is-failed ${unit}`);
  const { InvocationID } = await guest.show(unit);
  await sleep(4000);
  t.has(await guest.show(unit), { ActiveState: "failed", ExecMainStatus: "2", InvocationID });
}

/** Replaces a library of nodeup's as an upgrade does, and runs needrestart in the automatic mode that Ubuntu uses. */
async function assertNeedrestartDefers(t, guest) {
  const { MainPID } = await guest.show(NODEUP_UNIT);
  await guest.sh("lib=$(realpath /usr/lib/*/libstdc++.so.6); cp $lib $lib.new; mv $lib.new $lib");
  const needrestart = (mode) => guest.sh(`timeout 60 needrestart -l -r ${mode} 2>&1`);
  const entry = "/etc/needrestart/conf.d/nodeboot.conf";
  await guest.sh(`mv ${entry} ${entry}.off`);
  t.match(await needrestart("l"), /to be restarted:\s+systemctl restart kops-configuration/, "without our entry");
  await guest.sh(`mv ${entry}.off ${entry}`);
  t.match(await needrestart("a"), /being deferred:\s+systemctl restart kops-configuration/);
  t.has(await guest.show(NODEUP_UNIT), { MainPID });
}

t.test("nodeup's unit", async (t) => {
  const { lab, sandbox, master, worker } = await startLabCluster(t);
  const hook = `[Unit]\nAfter=${NODEUP_UNIT}\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -c 'systemctl is-active ${NODEUP_UNIT} >>/run/hook-saw'\n`;
  worker.configure((config) => {
    config.packages = ["hello"];
    config.UpdatePolicy = "automatic";
    const broken = [
      { name: "old-agent", requires: ["docker.service"], before: ["kubelet.service"], manifest: "ExecStart=/bin/true" },
      { name: "no-command", manifest: "Type=simple" },
      { name: "masked", manifest: "ExecStart=/bin/true" },
    ];
    config.Hooks = [[{ name: "afterwards", useRawManifest: true, manifest: hook }], broken];
  });
  const root = await GuestRoot.create(lab, worker, { image: WITH_NEEDRESTART });
  const guest = await Container.boot(lab, root);
  const timerStamps = () => readdirSync(root.path("/var/lib/systemd/timers"));
  await until(() => timerStamps().length > 0, 60_000);
  await guest.sh(stageProvisioning(root, "worker"));
  await guest.sh("systemctl mask masked; echo NODE_OPTIONS=--require=/no/such/file >>/etc/environment");
  await guest.stop();
  t.same(timerStamps(), [], "the image does not say when its timers last ran");
  await guest.reboot();
  root.write("/opt/kops/conf/kube_env.yaml", readFileSync(worker.conf));

  await t.test("is not active while it waits for the controller, and says why", async (t) => {
    const holdLock = `import fcntl, time; f = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(999)`;
    await master.controller.stop();
    await guest.sh(
      `systemd-run --unit=lock-holder python3 -c '${holdLock}'; systemctl start --no-block ${NODEUP_UNIT}`,
    );
    await guest.until(`systemctl show -P StatusText ${NODEUP_UNIT} | grep -i refused`);
    t.has(await guest.show(NODEUP_UNIT), { ActiveState: "activating", TimeoutStartUSec: "infinity" });
    await master.controller.start();
  });

  await t.test("waits for the dpkg lock, and then installs its packages in one transaction", async (t) => {
    t.match(await waitForLog(guest, NODEUP_UNIT, "PACKAGES_LOCKED"), /python3/, "the holder is named");
    await t.test("needrestart, which runs under that lock, leaves it alone", (t) => assertNeedrestartDefers(t, guest));
    t.has(await guest.show(NODEUP_UNIT), { ActiveState: "activating" });
    await guest.sh("systemctl stop lock-holder");
    await assertJoins(t, guest);
    t.equal(await guest.sh("hello"), "Hello, world!");
    t.match(
      root
        .read("/var/log/apt/history.log")
        .match(/^Install: .*/gm)
        ?.at(-1),
      /(?=.*hello)(?=.*iptables)(?=.*logrotate)(?=.*unattended-upgrades)/,
    );
  });

  await t.test("lets a hook that is ordered after it run", async (t) => {
    t.equal(await guest.until("systemctl --quiet is-active afterwards && cat /run/hook-saw"), "active");
  });

  await t.test("names the hooks that systemd cannot start", async (t) => {
    const warnings = await guest.journal("-t nodeup PRIORITY=4");
    for (const name of ["old-agent", "no-command", "masked"])
      t.match(warnings, new RegExp(`hook ${name}.*HOOK_FAILED`));
  });

  await t.test("is deaf to NODE_OPTIONS and SIGUSR1", async (t) => {
    t.has(await guest.show("nodeup-launcher.service"), { Result: "success" });
    const { MainPID } = await guest.show(NODEUP_UNIT);
    t.notMatch(await guest.sh(`kill -USR1 ${MainPID}; cat /proc/${MainPID}/environ`), "NODE_OPTIONS");
    await guest.sh("sed -i /NODE_OPTIONS/d /etc/environment");
  });

  await t.test("mounts no volume that has no pin", async (t) => {
    const path = String.raw`/etc/systemd/system/mnt-a\x2db.mount`;
    const { content } = plan({ VolumeMounts: [{ device: "/dev/b", path: "/mnt/a-b" }] })[`File/${path}`];
    root.write(path, content.replace(/\/dev\/b|ext4/g, "tmpfs"));
    const start = () => guest.attempt("systemctl daemon-reload; systemctl start /mnt/a-b");
    t.match(await start(), { status: 1, stderr: /Assertion failed/ });
    root.write(`${path}.d/50-nodeup-uuid.conf`, "[Mount]\nWhat=tmpfs\n");
    t.same(await start(), CLEAN);
  });

  await t.test("gives each journal line a priority", async (t) => {
    const at = (priority) => guest.journal(`-t nodeup PRIORITY=${priority}`);
    t.match(await at(4), "PACKAGES_LOCKED");
    t.match(await at(6), "is configured");
    t.notMatch(await guest.journal("-t nodeup"), /^<\d>/m);
  });

  await t.test("passes systemd-analyze verify, with the units that it wrote", async (t) => {
    const units = `${NODEUP_UNIT} nodeup-launcher.service nodeup-read-ahead.service kubelet.service containerd.service logrotate.timer`;
    t.same(await guest.attempt(`systemd-analyze verify --man=no ${units}`), CLEAN);
  });

  await t.test("is found sound by status and doctor, but for those hooks", async (t) => {
    const api = await new ApiServer(sandbox).start(lab.network.gateway, 443);
    t.teardown(() => api.stop());
    sandbox.zone.put({ name: api.name, type: "A", values: [api.host] });
    const conditions = [{ type: "Ready", status: "True" }];
    api.nodes.set(worker.id, { conditions, nodeInfo: { kubeletVersion: api.version } });
    t.match(await guest.attempt("nodeup status"), { status: 1, stdout: /old-agent.*no-command.*masked/ });
    const links = JSON.parse((await guest.attempt("nodeup doctor --output=json")).stdout).checks;
    t.same(
      links.filter(({ result }) => result === "failed").map(({ link }) => link),
      ["hooks"],
    );
    t.match(JSON.stringify(links), /kubelet.service is active.*is Ready/);
    const { status, stdout } = await guest.attempt("systemctl stop kubelet; nodeup doctor");
    t.equal(status, 1);
    t.match(stdout, /FAILED +kubelet +kubelet.service is loaded, inactive/);
    await guest.sh("systemctl start kubelet");
  });

  await t.test("undoes an edit on reload, runs the hooks again, and restarts nothing else", async (t) => {
    const pids = () => guest.sh(`systemctl show -P MainPID ${NODEUP_UNIT} kubelet containerd`);
    const [before, original] = [await pids(), root.read("/etc/crictl.yaml")];
    await guest.sh("echo edited >/etc/crictl.yaml");
    await waitForLog(guest, NODEUP_UNIT, "FILES_DRIFTED");
    await guest.sh(`systemctl reload ${NODEUP_UNIT}`);
    await guest.until(`test $(journalctl -t nodeup | grep -c 'is configured') = 2`);
    t.equal(root.read("/etc/crictl.yaml"), original);
    t.equal(await pids(), before);
    await guest.until("test $(wc -l </run/hook-saw) = 2");
  });

  await t.test(
    "replaces its process after its work, and loses no reload to that",
    { skip: !process.execve },
    async (t) => {
      const { MainPID, InvocationID } = await guest.show(NODEUP_UNIT);
      const runs = async () => (await guest.journal("-t nodeup")).match(/is configured \(/g).length;
      // Each new process gets its environment at a new address.
      const environmentAt = `cut -d' ' -f50 /proc/${MainPID}/stat`;
      await guest.until(
        `grep -q NODEBOOT_REEXEC_STATE /proc/${MainPID}/environ && systemctl show ${NODEUP_UNIT} | grep -x ActiveState=active`,
      );
      const [before, runsBefore] = [await guest.sh(environmentAt), await runs()];
      const state = `systemctl show -P ActiveState ${NODEUP_UNIT}`;
      await guest.sh(
        `systemctl reload ${NODEUP_UNIT}; until test $(${state}) = reloading || test $(${environmentAt}) != ${before}; do :; done; systemctl reload ${NODEUP_UNIT}`,
      );
      await until(async () => (await runs()) === runsBefore + 2, 120_000);
      await guest.until(`test $(${environmentAt}) != ${before} && test $(${state}) = active`);
      t.has(await guest.show(NODEUP_UNIT), { MainPID, InvocationID, NRestarts: "0" });
      const anonymousKib = `awk '/^RssAnon/ { print $2 }' /proc/${MainPID}/status`;
      // By then it has checked the node twice.
      await sleep(20_000);
      await t.resolves(guest.until(`test $(${anonymousKib}) -le 30720`), "it rests within 30 MiB");
    },
  );

  await t.test("is restarted by the watchdog", async (t) => {
    const { MainPID } = await guest.show("kubelet");
    await assertWatchdogWorks(t, guest, NODEUP_UNIT);
    t.has(await guest.show("kubelet"), { MainPID });
    t.equal(await guest.sh("cat /run/hook-saw"), "active\nactive", "the hook has not run again");
  });

  await t.test("is not restarted after exit 2", async (t) => {
    root.write("/opt/kops/conf/kube_env.yaml", "CloudProvider: [");
    await guest.sh(`systemctl restart --no-block ${NODEUP_UNIT}`);
    await assertStaysFailed(t, guest, NODEUP_UNIT);
    t.match(await guest.journal("-t nodeup PRIORITY=3"), "CONFIG_INVALID");
    t.notMatch(await guest.journal("-t nodeup"), /Debugger listening|NOTIFY_FAILED/);
  });
});

t.test("protokube's unit", async (t) => {
  const lab = await Lab.start(t);
  const { sandbox } = lab;
  const master = await lab.addControlPlane();
  const root = await GuestRoot.create(lab, master, { address: lab.spareAddress() });
  const guest = await Container.boot(lab, root);
  await guest.sh(stageProvisioning(root, "control-plane"));
  sandbox.masterRole.deny("route53:ListHostedZones");
  const placeholder = "203.0.113.123";
  sandbox.zone.put({ name: `api.internal.${sandbox.cluster}`, values: [placeholder] });
  await guest.reboot();
  const published = (name) =>
    until(() => sandbox.zone.values(`${name}.${sandbox.cluster}`, "A").find((value) => value !== placeholder), 60_000);

  await t.test("starts at boot, names a missing permission, and publishes once it has it", async (t) => {
    await guest.until(`systemctl show -P StatusText ${PROTOKUBE_UNIT} | grep route53:ListHostedZones`);
    t.equal(await guest.sh("timeout 60 systemctl is-system-running --wait"), "running", "the boot does not wait");
    t.match(await guest.journal("-t protokube -p warning"), "route53:ListHostedZones");
    sandbox.masterRole.allow("route53:ListHostedZones");
    t.equal(await published("kops-controller.internal"), master.address);
    t.equal(await published("api.internal"), master.address);
    await guest.until(`systemctl show -P StatusText ${PROTOKUBE_UNIT} | grep -F ${master.address}`);
    t.match(await guest.sh("protokube status"), master.address);
  });

  await t.test("is unprivileged and sandboxed", async (t) => {
    const status = await guest.sh(`cat /proc/$(systemctl show -P MainPID ${PROTOKUBE_UNIT})/status`);
    for (const line of [/^Uid:\t[1-9]/m, /^CapBnd:\t0+$/m, /^NoNewPrivs:\t1$/m]) t.match(status, line);
    const rating = await guest.sh(`systemd-analyze security ${PROTOKUBE_UNIT} | tail -n 1`);
    t.ok(Number(/: (\d+\.\d)/.exec(rating)?.[1]) < 3, rating);
    const units = `${PROTOKUBE_UNIT} protokube-dns-settings.path protokube-dns-settings.service`;
    t.same(await guest.attempt(`systemd-analyze verify ${units}`), CLEAN);
  });

  await t.test("stays down on wrong settings, and comes back with right ones", async (t) => {
    const file = "/etc/sysconfig/protokube-dns";
    // As kOps writes a fileAsset: by a rename, into a folder that Debian does not have.
    const supply = (text) => guest.sh(`mkdir -p /etc/sysconfig; cat >${file}.new; mv ${file}.new ${file}`, text);
    await supply("PROTOKUBE_ARGS=--no-such-flag\n");
    await assertStaysFailed(t, guest, PROTOKUBE_UNIT);
    await supply("PROTOKUBE_ARGS=--record=extra.internal --resync-interval=5\n");
    t.equal(await published("extra.internal"), master.address);
  });

  await t.test("picks up proxy settings that are written after it started", async (t) => {
    t.same(sandbox.proxy.calls, []);
    await guest.sh("cat >>/etc/environment", `http_proxy=${sandbox.proxy.url}\nhttps_proxy=${sandbox.proxy.url}\n`);
    await until(() => sandbox.proxy.calls.length > 0, 60_000);
    sandbox.publish();
    t.equal(await published("kops-controller.internal"), master.address);
    t.same([...new Set(sandbox.proxy.calls.map(({ action }) => action))], [sandbox.aws.authority], "IMDS goes direct");
  });

  await t.test("is restarted by the watchdog", (t) => assertWatchdogWorks(t, guest, PROTOKUBE_UNIT));

  await t.test("idles on a cluster with no zone", async (t) => {
    await guest.sh(`systemctl stop ${PROTOKUBE_UNIT}; rm /var/lib/protokube/*`);
    for (const action of ["ListHostedZones", "ListResourceRecordSets"]) sandbox.masterRole.deny(`route53:${action}`);
    await guest.sh(`systemctl start ${PROTOKUBE_UNIT}`);
    await guest.until(`systemctl show -P StatusText ${PROTOKUBE_UNIT} | grep route53:ListHostedZones`);
    // kOps's nodeup adds these some time into the boot.
    const entries = `# Begin host entries managed by kops - do not edit\n127.0.0.1\tapi.internal.${sandbox.cluster}\n# End host entries managed by kops\n`;
    await guest.sh("cat /etc/hosts - >/etc/hosts.new; mv /etc/hosts.new /etc/hosts", entries);
    await waitForLog(guest, PROTOKUBE_UNIT, "idling");
    const calls = sandbox.aws.calls.length;
    await sleep(WATCHDOG_SECONDS * 1500);
    t.match(await guest.show(PROTOKUBE_UNIT), {
      ActiveState: /^active/,
      StatusText: /dns=none.*idling/,
      NRestarts: /^0$/,
    });
    t.equal(sandbox.aws.calls.length, calls);
    t.equal((await guest.journal("-t protokube")).match(/idling/g)?.length, 1);
    for (const command of ["doctor", "--dryrun", "--once", "status", "policy --state-dir=/nonexistent"])
      t.notMatch(await guest.sh(`protokube ${command} 2>&1`), "route53:", `${command} passes, and asks for nothing`);
    t.notMatch(await guest.journal("-t protokube"), "NOTIFY_FAILED", "no stop so far has been taken for a failure");
  });
});

t.test("--install-systemd-unit, when user data downloads our nodeup on a stock image", async (t) => {
  const { lab, sandbox, master, worker } = await startLabCluster(t);
  const nodeup = await sandbox.assets.addFile("/ours/linux/amd64/nodeup", `${PROJECT}/dist/nodeup`);
  const root = await GuestRoot.create(lab, worker, {
    image: WITH_NEEDRESTART,
    userData: userData(lab, worker, { nodeup }),
  });
  const guest = await Container.boot(lab, root);
  await assertBootEnds(t, guest);
  await assertJoins(t, guest);
  t.match(await guest.show(NODEUP_UNIT), {
    ExecStart: /argv\[\]=\/opt\/kops\/bin\/nodeup .*--daemon/,
    UnitFileState: /^enabled$/,
    WatchdogUSec: "3min",
  });
  t.same(await guest.attempt(`systemd-analyze verify ${NODEUP_UNIT}`), CLEAN);
  const journal = await guest.journal();
  t.same(
    [...sandbox.secretsIssued(), "PRIVATE KEY"].filter((secret) => journal.includes(secret)),
    [],
    "user data passes --v=8, and the journal holds no secret",
  );
  await assertNeedrestartDefers(t, guest);

  await master.controller.stop();
  await guest.reboot();
  await assertBootEnds(t, guest);
  await assertJoins(t, guest);
});

t.test("provisioning installs a library that the embedded Node lacks", async (t) => {
  const { lab, worker } = await startLabCluster(t);
  const root = await GuestRoot.create(lab, worker);
  root.offerMorePackages();
  // What ldd says of Node 25 on this image.
  root.write("/usr/local/bin/ldd", "#!/bin/sh\nprintf '\\tlibatomic.so.1 => not found\\n'\n", 0o755);
  const guest = await Container.boot(lab, root);
  const installed = async () => (await guest.attempt("dpkg --status libatomic1")).status === 0;
  t.notOk(await installed());
  await guest.sh(stageProvisioning(root, "worker"));
  t.ok(await installed());
});
