import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { createServer } from "node:http";
import { until } from "@nodeboot/sandbox";
import { joinedWorker } from "../support/nodes.ts";
import { CONTAINERD_SOCKET } from "../../support/runtime.ts";
import { MINUTE } from "../support/scene.ts";
import { FAILED, RESTARTING, STARTING, STOPPED } from "../support/system.ts";

const [KUBELET, CONTAINERD] = ["kubelet.service", "containerd.service"];
const withHooks = (...names) => ({
  configure: (config) => (config.Hooks = [names.map((name) => ({ name, manifest: "ExecStart=/bin/true" })), null]),
});
const microsecondsAgo = (s, ms) => (s.clock.uptime() - ms) * 1000;
const sha256 = (text) => createHash("sha256").update(text).digest("hex");

export default {
  async "kubelet has failed"(s) {
    await joinedWorker(s);
    s.system.units[KUBELET] = FAILED;
    s.system.journal[KUBELET] = [
      ["systemd", "Started kubelet.service."],
      ["kubelet", "E0101 an error of an earlier start"],
      ["systemd", "Started kubelet.service."],
      ["kubelet", 'E0101 "command failed" err="running with swap on is not supported"'],
      ["kubelet", "Usage: kubelet [flags]"],
      ["systemd", "kubelet.service: Main process exited, code=exited, status=1/FAILURE"],
    ];
    await s.check();
    s.note("Its last start has printed nothing");
    s.system.journal[KUBELET].push(["systemd", "Started kubelet.service."]);
    await s.record("status");
    s.note("It was killed");
    s.system.journal[KUBELET].push(["systemd", "kubelet.service: Main process exited, code=killed, status=9/KILL"]);
    await s.record("status");
    s.note("The journal cannot be read");
    s.system.broken.journalctl = "No journal files were found.";
    await s.record("status");
  },
  async "containerd is masked, and kubelet is stopped"(s) {
    await joinedWorker(s);
    s.system.units = { [CONTAINERD]: { ...STOPPED, LoadState: "masked" }, [KUBELET]: STOPPED };
    await s.check();
  },
  async "containerd keeps crashing"(s) {
    await joinedWorker(s);
    s.system.journal[CONTAINERD] = [
      ["containerd", "containerd: failed to load TOML"],
      ["modprobe", "modprobe: FATAL: Module overlay not found"],
    ];
    s.system.restarts[CONTAINERD] = [1000, 1060];
    const runningFor = (ms) => ({ NRestarts: 4, ExecMainStartTimestampMonotonic: microsecondsAgo(s, ms) });
    const states = {
      "It waits for its first restart": RESTARTING,
      "It has run for 5 seconds": runningFor(5000),
      "It has run for a minute, as it did before its last crash": runningFor(MINUTE),
      "It has run for twice as long": runningFor(2 * MINUTE),
    };
    for (const [title, state] of Object.entries(states)) {
      s.system.units[CONTAINERD] = state;
      s.note(title);
      await s.record("status");
    }
  },
  async "kubelet waits for a hook"(s) {
    await joinedWorker(s, { ...withHooks("slow"), ageMs: MINUTE });
    s.system.units = { "slow.service": STARTING, [KUBELET]: { ...STOPPED, Job: 7 } };
    await s.check();
    s.note("Five minutes after the join");
    await s.clock.advance(4 * MINUTE);
    await s.record("status");
  },
  async "the services run, but do not answer well"(s) {
    await joinedWorker(s);
    await s.listen(
      10248,
      createServer((_, response) => response.writeHead(500).end()),
    );
    await s.check();
    s.note("Both hang");
    const servers = [await s.listen(10248), await s.listen(CONTAINERD_SOCKET)];
    await s.record("status", async (run) => {
      await until(() => servers.every(({ sockets }) => sockets.length > 0));
      // IMDS has two seconds to give its time, and must have done so before the clock moves.
      await until(() => !run.timers().includes(2000));
      await s.clock.advance(10_000);
    });
  },
  async "systemd cannot be asked"(s) {
    await joinedWorker(s);
    s.system.broken.systemctl = "Failed to connect to bus: Connection refused";
    await s.check();
  },
  async "hooks fail"(s) {
    await joinedWorker(s, withHooks("a", "b", "c", "d", "e", "f"));
    await s.record("status --output=json");
    s.note("Each in its own way");
    Object.assign(s.system.units, {
      "a.service": FAILED,
      "b.service": RESTARTING,
      "c.service": { ...STOPPED, InactiveExitTimestampMonotonic: 0, Requires: "sysinit.target other.service" },
      "other.service": FAILED,
      "d.service": STOPPED,
      "e.service": { ...STOPPED, LoadState: "bad-setting" },
      "f.service": FAILED,
    });
    s.node.write(`/run/nodeup/refused.v1/d.service-${sha256("d.service").slice(0, 12)}`, "");
    s.system.journal["a.service"] = [["sh", "curl: cannot resolve example.test"]];
    await s.check();
    s.note("Only one that never ran");
    for (const name of "abdef") delete s.system.units[`${name}.service`];
    await s.record("status");
  },
  async "a hook changes one of nodeup's files"(s) {
    await joinedWorker(s, withHooks("edit"));
    const path = "/etc/containerd/config.toml";
    const record = (change) =>
      s.editJson("/var/lib/nodeup/hooks.v1/changes.json", () => ({
        ...{ hooks: ["edit.service"], inputs: [], files: [], units: [], changed: {}, turnedOff: {} },
        ...change,
      }));
    s.node.write(path, "edited");
    record({ running: true });
    await s.record("doctor");
    s.note("The hook has finished");
    const { mode, uid, gid } = statSync(s.node.path(path));
    const fingerprint = [sha256("edited"), mode, uid, gid].join(" ");
    record({ running: false, changed: { [path]: { fingerprint, once: false } } });
    await s.record("doctor");
  },
  async "a volume fails"(s) {
    await joinedWorker(s);
    // A join under --root mounts nothing.
    s.editJson("/run/nodeup/watched.json", () => ({
      mounts: [{ path: "/data", unit: "data.mount", readOnly: false }],
    }));
    s.system.units["data.mount"] = { Options: "rw,relatime" };
    await s.record("doctor");
    s.note("It has become read-only");
    s.system.units["data.mount"] = { Options: "ro,relatime" };
    await s.record("status");
    s.note("It does not mount, and containerd fails with it");
    s.system.units = { "data.mount": FAILED, [CONTAINERD]: FAILED };
    s.system.journal["data.mount"] = [["mount", "mount: /data: wrong fs type, bad option, bad superblock"]];
    await s.check();
  },
};
