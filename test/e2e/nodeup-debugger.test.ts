import { until } from "@nodeboot/sandbox";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";

t.test("SIGUSR1 neither opens a debugger nor ends the agent", async (t) => {
  const { worker } = await startCluster(t);
  const run = worker.nodeup("--daemon");
  await run.waitForLog("is configured");
  run.signal("SIGUSR1");
  // A whole reload, in which a debugger would have announced itself.
  worker.write("/etc/crictl.yaml", "edited");
  run.signal("SIGHUP");
  await until(() => worker.read("/etc/crictl.yaml") !== "edited");
  const { status, stderr } = await run.stop();
  t.equal(status, 0);
  t.notMatch(stderr, /debugger|inspector/i);
});

t.test("the unit that --install-systemd-unit writes drops NODE_OPTIONS", async (t) => {
  const { worker } = await startCluster(t);
  const { stdout } = await worker.nodeup("--install-systemd-unit", "--dryrun").exited;
  t.match(stdout, /^UnsetEnvironment=NODE_OPTIONS /m);
});
