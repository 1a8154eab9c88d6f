import t from "tap";
import { handlerContext } from "../../../test/support/handler-context.ts";
import { inProcess } from "../../../test/support/in-process.ts";
import { startCluster } from "../../../test/support/sandbox.ts";
import { plan } from "../../plan/test/plan-fixture.ts";
import { applyUnit } from "../src/apply/handlers/units.ts";
import { UnitBatch } from "../src/apply/unit-batch.ts";
import { pendingReactions } from "../src/state/markers.ts";
import { Root } from "../src/system/root.ts";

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
  for (const earlier of [/^apt-get install/, /^sysctl --system/, /start --no-block -- containerd/]) {
    t.ok(at(earlier) >= 0 && at(earlier) < kubelet, String(earlier));
  }
  t.ok(system.units.get("kubelet.service").enabled);
  await run();
  t.same(system.takeChanges(), []);
});

t.test("only the unit whose input changed restarts, even after a crash in between", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const { system, run } = inProcess(sandbox, worker);
  await run();
  worker.write("/etc/sysconfig/kubelet", "edited");
  const crash = new AbortController();
  system.overrides.push((line) => void (/daemon-reload/.test(line) && crash.abort(new Error("crash"))));
  await t.rejects(run(crash.signal), /crash/);
  t.not(worker.read("/etc/sysconfig/kubelet"), "edited");
  system.takeChanges();
  await run();
  t.same(restarts(system.takeChanges()), ["kubelet.service"]);
});

t.test("the restarts that a stopped run has left pending share one reload", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const { system, run } = inProcess(sandbox, worker);
  await run();
  system.takeChanges();
  const pending = pendingReactions(new Root(worker.root));
  for (const unit of ["containerd", "kubelet"]) await pending.set(`Service/${unit}.service`);
  await run();
  t.same(system.takeChanges(), [
    "systemctl daemon-reload",
    "systemctl restart --no-block -- containerd.service",
    "systemctl restart --no-block -- kubelet.service",
  ]);
});

t.test("a unit's file that changes after a reload gets another", async (t) => {
  const { system, context } = handlerContext(t);
  const units = new UnitBatch(context.systemd, context.clock, []);
  const restart = (name) => applyUnit({ name, running: true }, { ...context, units, triggered: true });
  for (const name of ["a.service", "b.service"]) system.units.set(name, { active: true, enabled: true });
  await restart("a.service");
  units.noteFileChanged("File//etc/systemd/system/b.service.d/more.conf");
  await restart("b.service");
  t.equal(system.commands.filter((line) => line.includes("daemon-reload")).length, 2);
});

async function withHook(t, hook, failing) {
  const { sandbox, worker } = await startCluster(t);
  worker.configure((config) => (config.Hooks = [[{ name: "agent", manifest: "ExecStart=/bin/true", ...hook }], null]));
  const machine = inProcess(sandbox, worker);
  machine.system.overrides.push((line) => (failing.test(line) ? { status: 5, stderr: "Unit not found." } : undefined));
  return machine;
}

t.test("a hook that can be neither enabled nor started does not keep kubelet off", async (t) => {
  const { system, run } = await withHook(t, {}, /(enable|start) .*agent/);
  await run();
  t.ok(restarts(system.takeChanges()).includes("kubelet.service"));
});

t.test("nor does one that cannot be turned off", async (t) => {
  const { system, run } = await withHook(t, { enabled: false }, /(disable|stop) .*agent/);
  system.units.set("agent.service", { active: true, enabled: true });
  await run();
  t.ok(restarts(system.takeChanges()).includes("kubelet.service"));
});

const HOOK = { name: "agent.service", enabled: true, running: true, oncePerBoot: true, optional: true };

t.test("a hook's refused restart is reported at each run, and made once it can be", async (t) => {
  const { system, context } = handlerContext(t);
  await applyUnit(HOOK, context);
  system.overrides.push((line) => (/restart/.test(line) ? { status: 5, stderr: "Unit x not found." } : undefined));
  t.equal(await applyUnit(HOOK, { ...context, triggered: true }), "unchanged");
  await applyUnit(HOOK, context);
  t.same(context.log.codes, ["HOOK_FAILED", "HOOK_FAILED"]);
  t.match(context.log.text, /hook agent.service: .*Unit x not found/);
  system.overrides.pop();
  t.same([await applyUnit(HOOK, context), await applyUnit(HOOK, context)], ["changed", "unchanged"]);
});

t.test("a hook that kubelet requires, or a systemd that does not answer, fails the task", async (t) => {
  for (const [optional, stderr] of [
    [false, "Unit x not found."],
    [true, "Failed to start agent.service: Connection timed out"],
  ]) {
    const { system, context } = handlerContext(t);
    system.overrides.push((line) => (/ start /.test(line) ? { status: 1, stderr } : undefined));
    await t.rejects(applyUnit({ ...HOOK, optional }, context), { code: "COMMAND_FAILED", retryable: true });
  }
  const optional = (install) => {
    const manifest = `[Service]\nExecStart=/bin/true\n[Install]\n${install}\n`;
    const tasks = plan({ Hooks: [[{ name: "agent", useRawManifest: true, manifest }]] });
    return tasks["Service/agent.service"].optional;
  };
  t.equal(optional("RequiredBy=a.service \\\n kubelet.service"), false);
  t.equal(optional("WantedBy=kubelet.service\n#RequiredBy=kubelet.service"), true);
});

t.test("a volume may not hide an installed nodeup, and is never mounted without its pin", async (t) => {
  for (const path of ["/usr/local", "/usr/local/bin/", "/opt", "/opt/kops/bin"])
    t.throws(() => plan({ VolumeMounts: [{ path, device: "/dev/b" }] }), { message: /would hide .*\/nodeup/ });
  const tasks = plan({ VolumeMounts: ["a", "b"].map((name) => ({ path: `/${name}`, device: `/dev/${name}` })) });
  t.same(tasks["Volume//a"].others, [{ device: "/dev/b", mountPoint: "/b", unit: "b.mount" }]);
  t.match(tasks["File//etc/systemd/system/a.mount"].content, /^AssertPathExists=.*a.mount.d\/50-nodeup-uuid/m);
});
