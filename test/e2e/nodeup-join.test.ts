import { X509Certificate } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { Authority, until } from "@nodeboot/sandbox";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";
import { snapshot } from "../support/snapshot.ts";

t.test("a plain worker joins with one IMDS token and two signed requests, and never fetches kubectl", async (t) => {
  const { sandbox, master, worker } = await startCluster(t);
  const { status, stderr } = await worker.nodeup().exited;
  t.equal(status, 0, stderr);
  t.equal(new X509Certificate(worker.read("/srv/kubernetes/kubelet-server.crt")).subject, `CN=${worker.id}`);
  t.equal(statSync(worker.path("/var/lib/kubelet/kubeconfig")).mode & 0o777, 0o400);
  t.equal(statSync(worker.path("/var/lib/nodeup/node.json")).mode & 0o777, 0o600);
  t.match(worker.read("/usr/bin/ctr"), "placeholder for ctr");
  t.same(
    master.controller.calls.map(({ kind, status }) => [kind, status]),
    [
      ["config", 200],
      ["certificates", 200],
    ],
  );
  t.equal(worker.imds.callsTo("api/token").length, 1);
  t.same(sandbox.assets.callsTo(/kubectl/), []);
  t.match(stderr, /skipped under --root: .*kubelet\.service/);
});

// How soon it asks is held on a fake clock, in packages/nodeup/test/exchange.test.ts.
t.test("a waiting nodeup says why, and joins once the record appears", async (t) => {
  const { sandbox, master, worker } = await startCluster(t);
  sandbox.publish();
  const run = worker.nodeup();
  await run.waitForLog(
    /error running task "BootstrapClient" \(\d+m\d+s remaining to succeed\): lookup .* no such host/,
  );
  await until(() => sandbox.dns.calls.length >= 8);
  t.equal(master.controller.calls.length, 0);
  sandbox.publish(master);
  t.equal((await run.exited).status, 0);
  t.equal(run.stderr.match(/no such host/g)?.length, 1, "the repeats are not printed");
});

t.test("a log at --v=8 holds no credential, token or key", async (t) => {
  const { sandbox, master, worker } = await startCluster(t);
  sandbox.state.secrets.set("dockerconfig", '{"auths":{"r.example.com":{"auth":"c2VjcmV0LWxvZ2lu"}}}');
  master.controller.inject({ status: 403, times: 1 });
  const { status, stdout, stderr } = await worker.nodeup("--v=8").exited;
  t.equal(status, 0);
  const tokens = master.controller.calls.map(({ token }) => token.slice(20, 80));
  const keyLine = worker.read("/srv/kubernetes/kubelet-server.key").split("\n")[1];
  for (const secret of [...sandbox.secretsIssued(), ...tokens, keyLine, "c2VjcmV0LWxvZ2lu", "PRIVATE KEY"]) {
    t.notOk((stdout + stderr).includes(secret));
  }
  t.match(stderr, /debug/);
});

t.test("a certificate that does not check out is never written", async (t) => {
  const { master, worker } = await startCluster(t);
  const impostor = await Authority.create();
  Object.assign(impostor, { keypairId: worker.config.KeypairIDs["kubernetes-ca"] });
  master.controller.signers.set("kubernetes-ca", impostor);
  const run = worker.nodeup();
  await run.waitForLog(/is not signed by the cluster's CA.*CERTIFICATE_INVALID/);
  t.equal((await run.stop()).status, 1, "a join that was stopped has not succeeded");
  t.notOk(worker.exists("/var/lib/kubelet/kubeconfig"));
});

t.test("every config problem is reported at once, and nothing changes", async (t) => {
  const { worker } = await startCluster(t);
  worker.configure((config) => {
    config.KubeletConfig.maxPods = "many";
    config.KubeProxy.enabled = "perhaps";
    config.Sprockets = 1;
  });
  const before = snapshot(worker);
  const { status, stderr } = await worker.nodeup().exited;
  t.equal(status, 2);
  for (const path of ["KubeletConfig.maxPods", "KubeProxy.enabled", "Sprockets"]) t.match(stderr, path);
  t.same(snapshot(worker), before);
});

t.test("a boot config saved on Windows, with keys in another case, reads like a clean one", async (t) => {
  const { worker } = await startCluster(t);
  const text = readFileSync(worker.conf, "utf8").replace("ConfigServer:", "configserver:");
  writeFileSync(worker.conf, `\uFEFF${text.replaceAll("\n", "\r\n")}`);
  t.match(await worker.nodeup("-retries", "0", "--logtostderr", "--dryrun=false").exited, { status: 0 });
  t.ok(worker.exists("/var/lib/kubelet/kubeconfig"));
});

t.test("symlinks do not lead out of --root", async (t) => {
  const { worker } = await startCluster(t);
  const outside = `${worker.directory}/outside`;
  mkdirSync(outside);
  symlinkSync(outside, worker.path("/srv"));
  symlinkSync("../outside", worker.path("/opt"));
  t.match(await worker.nodeup().exited, { status: 0 });
  t.same(readdirSync(outside), []);
  t.ok(worker.exists(`${outside}/kubernetes/ca.crt`));
});

t.test("--dryrun writes, downloads and issues nothing", async (t) => {
  const { sandbox, master, worker } = await startCluster(t);
  const before = worker.files();
  const { stdout } = await worker.nodeup("--dryrun", "--output=json").exited;
  t.match(JSON.parse(stdout), { units: { "kubelet.service": { enabled: true, running: true } }, packages: Array });
  t.same(worker.files(), before);
  t.same(sandbox.assets.calls, []);
  t.same(
    master.controller.calls.map(({ kind }) => kind),
    ["config"],
  );
});

t.test("the daemon reports STATUS and then READY, and stops cleanly", async (t) => {
  const { sandbox, master, worker } = await startCluster(t);
  sandbox.publish();
  worker.notify = true;
  const run = worker.nodeup("--daemon");
  await until(() => run.notifications.some((line) => /--status=.*no such host/.test(line)));
  t.notMatch(run.notifications.join(), "--ready");
  sandbox.publish(master);
  await until(() => run.notifications.some((line) => /--ready.*is configured/.test(line)));
  t.equal((await run.stop()).status, 0);
  t.equal(run.notifications.at(-1), "STOPPING=1");
});

t.test("a deadline ends the run with its last cause, and --retries counts whole runs", async (t) => {
  const { master, worker } = await startCluster(t);
  await master.controller.stop();
  const { status, stderr } = await worker.nodeup("--task-timeout=4s", "--retries=1").exited;
  t.equal(status, 1);
  t.equal(stderr.match(/deadline of 4s exceeded.*connection refused/g)?.length, 2);
});

t.test("a wrong call exits 2", async (t) => {
  const { worker } = await startCluster(t);
  for (const word of [
    "--colour",
    "--retries=many",
    "--arch=s390x",
    "jion",
    "--conf=/no/such/file",
    "--dns-server=resolver",
  ]) {
    t.match(await worker.nodeup(word).exited, { status: 2, stdout: /^$/, stderr: /code=/ }, word);
  }
  t.match(await worker.nodeup("--help").exited, { status: 0, stdout: /--task-timeout/ });
  t.match(await worker.nodeup("--version").exited, { status: 0, stdout: /^nodeup \d/ });
});
