import t from "tap";
import { startCluster } from "../support/sandbox.ts";

const marked = (timeline: string) => [...timeline.matchAll(/#[ #]*\| \* (\S+)/g)].map(([, id]) => id);

t.test("the timeline marks the chain that held the join up, and outlasts a second run", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  sandbox.assets.inject({ action: /runc/, delayMs: 4000 });
  t.match(await worker.nodeup().exited, { status: 0 });

  const { stdout, status } = await worker.nodeup("status", "--timeline").exited;
  t.equal(status, 0);
  const path = marked(stdout);
  t.same(path.slice(0, 5), ["InstanceIdentity", "NodeConfig", "Plan", "SaveConfig", "File//usr/sbin/runc"]);
  t.ok(path.includes("Service/kubelet.service"));
  t.match(stdout, /\| *-+ *\| {3}File\/\/usr\/local\/bin\/kubelet$/m);
  t.match(stdout, /^The slowest step on that path is File\/\/usr\/sbin\/runc, at \d/m);
  const json = JSON.parse((await worker.nodeup("status", "--output=json").exited).stdout);
  t.same(json.criticalPath, path);
  t.equal(stdout.match(/\|[ #-]{40}\| /g).length, json.tasks.length);

  await worker.nodeup().exited;
  const [, slowest] = (await worker.nodeup("status", "--timeline").exited).stdout.split("The slowest run");
  t.same(marked(slowest), path);
});

t.test("the timeline of a stuck join ends at the task that is failing", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  sandbox.assets.inject({ action: /kubelet/, hang: true });
  sandbox.assets.inject({ action: /runc/, status: 404 });
  const run = worker.nodeup();
  await run.waitForLog("DOWNLOAD_REFUSED");
  await run.stop();
  const { stdout, status } = await worker.nodeup("status", "--timeline").exited;
  t.equal(status, 1);
  t.match(stdout, /\* File\/\/usr\/sbin\/runc \(unfinished\) \(\d+ failed, last with DOWNLOAD_REFUSED\)/);
  t.match(await worker.nodeup("--timeline").exited, { status: 2, stderr: "belongs to `nodeup status`" });
});

t.test("downloads show their progress on a terminal, and nowhere else", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const kubelet = sandbox.assets.add("/large/kubelet", Buffer.alloc(4 * 2 ** 20));
  worker.configure(({ Assets }) => (Assets.amd64[0] = kubelet.reference));
  sandbox.assets.inject({ action: kubelet.path, bytesPerSecond: 2 * 2 ** 20 });
  const command = `${sandbox.distDirectory}/nodeup --conf=${worker.conf} --root=${worker.root} --dns-server=${sandbox.dns.address}`;
  const { stdout, status } = await worker.run("/usr/bin/script", "-qec", command, "/dev/null").exited;
  t.equal(status, 0);
  t.ok(new Set(stdout.match(/kubelet \d+% of 4 MiB/g)).size > 2, "the figure moves");
  const onScreen = stdout.split("\r\n").map((line) => line.split("\r\x1b[K").at(-1));
  t.notMatch(onScreen.join("\n"), "downloading", "no log line is garbled, and the meter is gone at the end");

  const piped = await sandbox.addWorker();
  piped.configure(({ Assets }) => (Assets.amd64[0] = kubelet.reference));
  t.notMatch((await piped.nodeup().exited).stderr, /downloading|\r/);
});
