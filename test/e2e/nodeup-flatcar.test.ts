import { existsSync, readFileSync } from "node:fs";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";

t.test("on Flatcar a join, its own unit and the removal of a hook leave /usr alone", async (t) => {
  const { worker } = await startCluster(t);
  const hook = worker.path("/etc/systemd/system/h.service");
  worker.write("/etc/os-release", "ID=flatcar\nVERSION_ID=4230.2.1\n");
  worker.configure((config) => (config.Hooks = [[{ name: "h", manifest: "ExecStart=/bin/true" }], null]));
  t.match(await worker.nodeup("--install-systemd-unit").exited, { status: 0 });
  t.match(readFileSync(worker.path("/etc/systemd/system/kops-configuration.service"), "utf8"), /^ExecStart=/m);
  t.match(await worker.nodeup().exited, { status: 0 });
  t.ok(existsSync(hook));
  t.ok(existsSync(worker.path("/opt/kubernetes/bin/kubelet")));

  worker.configure((config) => (config.Hooks = [null, null]));
  t.match((await worker.nodeup("--dryrun").exited).stdout, /h\.service: disabled and stopped/);
  t.match(await worker.nodeup().exited, { status: 0 });
  t.notOk(existsSync(hook));
  t.notOk(existsSync(worker.path("/usr")));
});
