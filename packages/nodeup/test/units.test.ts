import t from "tap";
import { inProcess } from "../../../test/support/in-process.ts";
import { startCluster } from "../../../test/support/sandbox.ts";

const restarts = (commands) =>
  commands.flatMap((line) => /^systemctl (?:re)?start --no-block -- (.*)/.exec(line)?.[1] ?? []);

t.test("a first run acts on the system, in order, and a second does nothing", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const { system, run } = inProcess(sandbox, worker);
  await run();
  t.ok(system.commands.includes("modprobe br_netfilter"));
  const commands = system.takeChanges();
  const at = (pattern) => commands.findIndex((line) => pattern.test(line));
  const kubelet = at(/start --no-block -- kubelet/);
  for (const earlier of [
    /^apt-get install/,
    /^sysctl --system/,
    /start --no-block -- containerd/,
    /enable .* kubelet/,
    /daemon-reload/,
  ]) {
    t.ok(at(earlier) >= 0 && at(earlier) < kubelet, String(earlier));
  }
  t.equal(commands.filter((line) => line.startsWith("apt-get install")).length, 1);
  await run();
  t.same(system.takeChanges(), []);
});

t.test("only the unit whose input changed restarts, even after a crash in between", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const { system, run } = inProcess(sandbox, worker);
  await run();
  worker.write("/etc/sysconfig/kubelet", "edited");
  const crash = new AbortController();
  system.overrides.push((line) => void (/show.*kubelet/.test(line) && crash.abort(new Error("crash"))));
  await t.rejects(run(crash.signal), /crash/);
  t.not(worker.read("/etc/sysconfig/kubelet"), "edited");
  system.takeChanges();
  await run();
  t.same(restarts(system.takeChanges()), ["kubelet.service"]);
});
