// Each check through the built program, on a machine whose kernel, systemd and containerd are stand-ins.
import t from "tap";
import { joinedWorker, NO_CNI, runningStoreNode } from "./golden/support/nodes.ts";
import { CONTAINERD_SOCKET } from "./support/runtime.ts";
import { DAY, HOUR, MINUTE, Scene } from "./golden/support/scene.ts";
import { RESTARTING } from "./golden/support/system.ts";

const scene = (title, script) => t.test(title, (t) => Scene.play((s) => script(t, s)));
const HEALTHY = { exit: 0, firstBroken: null };
const fault = (link, code, evidence) => ({ exit: 1, firstBroken: link, [link]: { code, evidence } });
const warned = (link, evidence) => ({ ...HEALTHY, [link]: { result: "warning", evidence } });
const ROUTES = "Iface\tDestination\nens5\t000014AC\t00000000\t0001\t0\t0\t100\t00E0FFFF\t0\t0\t0\n";

scene("disks", async (t, s) => {
  await joinedWorker(s);
  const { disk } = s.system;
  const ask = (change, command) => ((s.system.disk = { ...disk, ...change }), s.ask(command));
  t.match(await ask({ bavail: disk.blocks * 0.08 }), { disks: { result: "ok" } }, "kubelet's own business");
  t.match(await ask({ blocks: 2 ** 30, bavail: 2 ** 21 }), { disks: { result: "ok" } }, "8 GiB of a huge disk");
  t.match(await ask({ files: 0, ffree: 0 }), { disks: { result: "ok" } }, "btrfs counts no inodes");
  t.match(await ask({ bavail: disk.blocks * 0.03 }), warned("disks", /is low on disk space/));
  for (const command of ["status", "doctor"]) {
    t.match(await ask({ bavail: 0 }, command), fault("disks", "DISK_FULL", /at \/ has run out of disk space/));
    t.match(await ask({ ffree: 3 }, command), fault("disks", "DISK_FULL", /inodes: 3 of 1000000 left/));
  }
  s.system.disk = disk;
  const mounted = (...options) =>
    s.node.write(
      "/proc/1/mounts",
      [...options.map((one) => `/dev/root / ext4 ${one} 0 0`), "a /snap/a squashfs ro 0 0\n"].join("\n"),
    );
  mounted("ro", "rw,errors=remount-ro");
  t.match(await s.ask(), HEALTHY, "only the top mount of a needed place counts");
  for (const options of ["ro,relatime", "rw,emergency_ro"]) {
    mounted(options);
    t.match(await s.ask(), fault("disks", "DISK_READ_ONLY", "the file system at / is read-only"));
  }
});

scene("kernel limits", async (t, s) => {
  await joinedWorker(s);
  const ask = ({ threads = 500, handles = 2000, flows = 100 }) => {
    const files = {
      loadavg: `0.50 0.40 0.30 2/${threads} 31999`,
      "sys/kernel/pid_max": 32_768,
      "sys/kernel/threads-max": 60_000,
      "sys/fs/file-nr": `${handles}\t0\t100000`,
      "sys/net/netfilter/nf_conntrack_count": flows,
      "sys/net/netfilter/nf_conntrack_max": 1000,
    };
    for (const [name, text] of Object.entries(files)) s.node.write(`/proc/${name}`, `${text}\n`);
    return s.ask();
  };
  t.match(await ask({ threads: 28_000, handles: 85_000, flows: 850 }), { "kernel limits": { result: "ok" } });
  t.match(await ask({ flows: 950 }), warned("kernel limits", /950 of the kernel's 1000 conntrack/));
  t.match(await ask({ threads: 32_400 }), fault("kernel limits", "PIDS_EXHAUSTED", /32400/));
  t.match(await ask({ handles: 99_999 }), fault("kernel limits", "FILE_HANDLES_EXHAUSTED", /99999/));
  t.match(await ask({ flows: 1000 }), fault("kernel limits", "CONNTRACK_FULL", /1000 of/));
});

scene("OOM kills", async (t, s) => {
  await joinedWorker(s);
  s.node.write("/proc/vmstat", "pgfault 1\noom_kill 2\n");
  s.system.oomKills = [[s.clock.uptime() / 1000, "cri-containerd-1.scope"]];
  t.match(await s.ask(), { memory: { result: "ok" } }, "a pod at its own limit");
  s.system.oomKills.push([s.clock.uptime() / 1000, "kubelet.service"]);
  t.match(await s.ask(), fault("memory", "OOM_KILLED", /kubelet.service/));
  await s.clock.advance(3 * MINUTE);
  t.match(await s.ask(), warned("memory", /3m0s ago/));
  await s.clock.advance(HOUR);
  t.match(await s.ask(), { memory: { result: "ok" } });
});

scene("the route and the resolver", async (t, s) => {
  await joinedWorker(s);
  const rejectAll = `${"0".repeat(32)} 00 ${"0".repeat(32)} 00 ${"0".repeat(32)} ffffffff 00000001 00000000 00200200       lo\n`;
  s.node.write("/proc/net/route", ROUTES);
  s.node.write("/proc/net/ipv6_route", rejectAll);
  t.match(await s.ask(), fault("route", "NO_DEFAULT_ROUTE", /no default route/));
  s.node.write("/proc/net/ipv6_route", rejectAll.replace("  lo", "ens6") + rejectAll);
  t.match(await s.ask(), { route: { result: "ok", evidence: /ens6/ } });
  s.node.write("/proc/net/route", `${ROUTES}ens5\t00000000\t010014AC\t0003\t0\t0\t100\t00000000\t0\t0\t0\n`);
  t.match(await s.ask(), { route: { result: "ok", evidence: /ens5/ }, resolver: { result: "ok" } });
  s.sandbox.dns.inject({ code: "SERVFAIL" });
  t.match(await s.ask(), fault("resolver", "DNS_FAILED", /api.internal.*SERVFAIL/), "before the API server");
});

scene("a wrong clock is blamed, and not the certificates", async (t, s) => {
  await joinedWorker(s, { lifetimeMs: 100 * DAY });
  s.node.imds.inject({ headers: { date: new Date(s.clock.now()).toUTCString() } });
  await s.clock.advance(5 * MINUTE);
  t.match(await s.ask(), warned("clock", /5m0s ahead of IMDS's/));
  await s.clock.advance(200 * DAY);
  t.match(await s.ask(), { ...fault("clock", "CLOCK_SKEW", /ahead of IMDS's/), certificates: [{ name: "kubelet" }] });
  t.match(
    (await s.ask()).checks.find(({ link }) => link === "certificates"),
    { result: "ok" },
  );
});

scene("containerd's CRI", async (t, s) => {
  await joinedWorker(s);
  s.runtime.conditions.RuntimeReady = "the snapshotter is gone";
  t.match(await s.ask(), fault("containerd", "CONTAINERD_UNREACHABLE", /not ready: the snapshotter is gone/));
  s.runtime.error = "unknown service runtime.v1.RuntimeService";
  s.system.journal["containerd.service"] = [
    [
      "containerd",
      'time="t" level=warning msg="failed to load plugin io.containerd.grpc.v1.cri" error="invalid plugin config"',
    ],
    ["containerd", 'time="t" level=info msg="skip loading plugin, failed to find cri"'],
  ];
  t.match(await s.ask(), fault("containerd", "CONTAINERD_UNREACHABLE", /unknown service.*invalid plugin config/));
  s.system.units["containerd.service"] = { InactiveExitTimestampMonotonic: s.clock.uptime() * 1000 };
  t.match(await s.ask(), warned("containerd", /unknown service/), "while it recovers its containers");
  s.system.units = {};
  s.close(CONTAINERD_SOCKET);
  t.match(await s.ask(), { ...fault("containerd", "CONTAINERD_UNREACHABLE", /refuses/), CNI: { result: "skipped" } });
});

scene("the pause image is blamed before the CNI, and the CNI before the Node", async (t, s) => {
  const { ready } = await joinedWorker(s);
  const image = /sandbox(?:_image)? = "(.*)"/.exec(s.node.read("/etc/containerd/config.toml"))[1];
  s.runtime.missingImages = [image];
  t.match(await s.ask(), { ...HEALTHY, "pause image": { result: "skipped" } }, "no pod has needed it");
  Object.assign(ready, NO_CNI);
  s.runtime.conditions.NetworkReady = "cni plugin not initialized";
  const error = `failed to get sandbox image \\"${image}\\": ${"failed to pull: ".repeat(30)}403 Forbidden`;
  s.system.journal["containerd.service"] = [
    ["containerd", `time="t" level=error msg="RunPodSandbox failed" error="${error}"`],
  ];
  t.match(await s.ask(), fault("pause image", "PAUSE_IMAGE_MISSING", /403 Forbidden/));
  s.runtime.missingImages = [];
  t.match(await s.ask(), fault("CNI", "CNI_NOT_STARTED", /net.d holds no config; no container of a known/));
});

scene("a CNI that containerd calls ready", async (t, s) => {
  await joinedWorker(s);
  s.node.write("/etc/cni/net.d/05-cilium.conflist", JSON.stringify({ plugins: [{ type: "cilium-cni" }] }));
  t.match(await s.ask(), fault("CNI", "CNI_NOT_STARTED", /names the plugin cilium-cni, which is not in/));
  s.node.write("/opt/cni/bin/cilium-cni", "");
  s.node.write("/etc/cni/net.d/04-first.conf", JSON.stringify({ type: "cilium-cni", ipam: { type: "whereabouts" } }));
  t.match(await s.ask(), fault("CNI", "CNI_NOT_STARTED", /names the plugin whereabouts/));
  s.node.write("/etc/cni/net.d/04-first.conf", "{ ");
  t.match(await s.ask(), fault("CNI", "CNI_NOT_STARTED", /04-first.conf is not valid JSON/));
  s.node.write("/etc/cni/net.d/04-first.conf", JSON.stringify({ type: "cilium-cni" }));
  const agent = { pod: "cilium-x7k2p", name: "cilium-agent", logPath: "/var/log/pods/a/0.log", createdAt: 2 };
  s.runtime.containers.push({ pod: agent.pod, name: "config", state: "exited", exitCode: 0, createdAt: 1 }, agent);
  t.match(await s.ask(), { CNI: { result: "ok" } });
  Object.assign(agent, { state: "exited", exitCode: 143, finishedAt: s.clock.now() });
  s.runtime.containers.at(-2).finishedAt = 1;
  t.match(await s.ask(), HEALTHY, "its DaemonSet is being rolled");
  s.node.write(agent.logPath, 't stderr F time="t" level=fatal msg="no BPF file system"\n');
  Object.assign(agent, { attempt: 4, exitCode: 1 });
  t.match(await s.ask(), fault("CNI", "CNI_NOT_STARTED", /cilium-x7k2p is down.*cilium-agent.*no BPF file system/));
});

scene("the GPU driver", async (t, s) => {
  const nvidia = 'plugins."io.containerd.cri.v1.runtime".containerd.runtimes.nvidia';
  await joinedWorker(s);
  t.match(await s.ask(), { GPU: { result: "skipped" } });
  s.node.write("/etc/containerd/config.toml", `[${nvidia}.options]\nBinaryName = "/usr/bin/nvidia-container-runtime"`);
  const gpu = async () => (await s.ask()).GPU;
  s.node.write("/sys/bus/pci/devices/0/vendor", "0x1d0f\n");
  t.match(await gpu(), { result: "skipped", evidence: /no NVIDIA device/ });
  s.node.write("/sys/bus/pci/devices/1/vendor", "0x10de\n");
  t.match(await gpu(), { code: "GPU_DRIVER_FAILED", evidence: /runtime .* is missing/ });
  s.node.write("/usr/bin/nvidia-container-runtime", "");
  t.match(await gpu(), { code: "GPU_DRIVER_FAILED", evidence: /driver is not loaded/ });
  s.node.write("/proc/driver/nvidia/version", "NVRM");
  t.match(await gpu(), { result: "ok" });
  s.system.broken["nvidia-smi"] = "Failed to initialize NVML: Driver/library version mismatch";
  t.match(await gpu(), { code: "GPU_DRIVER_FAILED", evidence: /version mismatch/ });
});

scene("a hook in a crash loop, at any pace", async (t, s) => {
  const configure = (config) => (config.Hooks = [[{ name: "sync", manifest: "ExecStart=/bin/true" }], null]);
  await joinedWorker(s, { configure, ageMs: 10 * HOUR });
  const ask = (minutesAgo, more = {}) => {
    const times = minutesAgo.map((minutes) => s.clock.uptime() / 1000 - minutes * 60);
    s.system.restarts["sync.service"] = times;
    const start = Math.round(times.at(-1) * 1e6);
    s.system.units["sync.service"] = { NRestarts: times.length, ExecMainStartTimestampMonotonic: start, ...more };
    return s.ask();
  };
  const looping = fault("hooks", "HOOK_FAILED", /sync.service keeps failing/);
  t.match(await ask([3, 1]), looping);
  t.match(await ask([3, 1], { ActiveState: "activating", SubState: "start" }), looping, "a oneshot");
  t.match(await ask([170, 110, 50]), looping, "once an hour");
  t.match(await ask([500, 70, 30]), HEALTHY, "a few crashes with no pace");
  t.match(await ask([8, 6, 4]), HEALTHY, "it has outlasted them");
  t.match(await ask([3, 1], { SubState: "exited" }), HEALTHY, "it has succeeded at last");
  s.system.failures = {};
  t.match(await ask([3, 2, 1], { Restart: "always" }), HEALTHY, "it exits with 0, and is restarted on purpose");
});

scene("a unit's fatal line is quoted, and never an info line", async (t, s) => {
  await joinedWorker(s);
  s.system.units["kubelet.service"] = { ...RESTARTING, NRestarts: 3 };
  const info = ["kubelet", 'I0102 16:32:58.921277    1846 a.go:1] "Skipping, it failed" err="no such thing"'];
  s.system.journal["kubelet.service"] = [info];
  t.notMatch((await s.ask()).kubelet.evidence, "last error");
  s.system.journal["kubelet.service"].push(
    ["kubelet", "panic: nil map"],
    ...Array(200).fill(["kubelet", "k8s.io/pkg/errors.Wrap(0x0)"]),
    ["systemd", "kubelet.service: Main process exited, code=exited, status=2/INVALIDARGUMENT"],
    ["systemd", "Started kubelet.service."],
    ["kubelet", "E0102 16:33:00.000000    1850 a.go:1] cannot list nodes yet"],
  );
  t.match((await s.ask()).kubelet.evidence, /last error: panic: nil map$/);
});

scene("a Node that is Ready, and takes no pods", async (t, s) => {
  const { api } = await joinedWorker(s);
  const { conditions } = api.nodes.get(s.node.id);
  const codes = {
    DiskPressure: "NODE_UNDER_PRESSURE",
    MemoryPressure: "NODE_UNDER_PRESSURE",
    PIDPressure: "NODE_UNDER_PRESSURE",
    NetworkUnavailable: "NODE_NETWORK_UNAVAILABLE",
  };
  for (const [type, code] of Object.entries(codes)) {
    conditions[1] = { type, status: "True", reason: "Why" };
    t.match(await s.ask(), fault("Node", code, `${type} (Why)`));
  }
  conditions[1].status = "False";
  const spec = { unschedulable: true };
  api.nodeDetails.set(s.node.id, { metadata: { creationTimestamp: new Date(s.clock.now()) }, spec });
  t.match(await s.ask(), { ...HEALTHY, Node: { evidence: /cordoned/ } });
  spec.taints = [{ key: "node.cloudprovider.kubernetes.io/uninitialized" }];
  t.match(await s.ask(), warned("Node", /first minutes.*uninitialized/));
  await s.clock.advance(11 * MINUTE);
  t.match(await s.ask(), fault("Node", "NODE_UNINITIALIZED", /uninitialized, 11m0s after/));
});

scene("a crash loop that is seen between a container's creation and its start", async (t, s) => {
  await joinedWorker(s);
  const crashed = s.runtime.containers.find(({ name }) => name === "kube-proxy");
  Object.assign(crashed, { state: "exited", attempt: 1, exitCode: 137, reason: "OOMKilled" });
  s.runtime.containers.push({ ...crashed, state: "created", attempt: 2, createdAt: s.clock.now() });
  t.match(await s.ask(), fault("static pods", "STATIC_POD_DOWN", /killed for lack of memory after 1 restarts/));
  await s.clock.advance(MINUTE);
  t.match(await s.ask(), fault("static pods", "STATIC_POD_DOWN", /has not started after 2 restarts/));
});

scene("a control plane's pods", async (t, s) => {
  const { main } = await runningStoreNode(s);
  t.match(await s.ask(), { ...HEALTHY, etcd: { result: "ok" }, "static pods": { result: "ok" } });
  const stop = (name, line) => {
    const container = s.runtime.containers.find((one) => one.name === name);
    Object.assign(container, { state: "exited", attempt: 6, logPath: `/var/log/pods/${name}.log` });
    const lines = [
      line,
      "I0102 16:32:58.921277       1 a.go:1] shutting down",
      "2027/01/02 running command: exit status 1",
    ];
    s.node.write(container.logPath, lines.map((one) => `t stderr F ${one}\n`).join(""));
  };
  s.close(3988);
  s.runtime.containers.push({ pod: "kops-controller-b2x9z", name: "kops-controller" });
  stop("kops-controller", 'E0102 16:32:58.921277       1 main.go:1] "unable to start" err="no CA"');
  t.match(await s.ask(), fault("kops-controller", "CONTROLLER_DOWN", /exited with 1 after 6 restarts.*no CA/));
  stop("kops-channels", "Error: cannot read the channel");
  t.match(await s.ask(), fault("static pods", "STATIC_POD_DOWN", /^kops-channels is down.*cannot read the channel$/));
  s.close(10259);
  t.match(await s.ask(), fault("static pods", "STATIC_POD_DOWN", /^kube-scheduler does not answer on port 10259/));
  stop("kube-scheduler", "Error: unknown flag: --old");
  stop("kube-apiserver", "F0102 16:32:58.921277       1 a.go:1] Error creating leases");
  t.match(
    await s.ask(),
    fault("static pods", "STATIC_POD_DOWN", /^kube-apiserver.*creating leases.*unknown flag: --old/),
  );
  for (const [reason, fix] of [
    ["ALARM NOSPACE", /defragment/],
    ["RAFT NO LEADER", /no quorum/],
  ]) {
    main.inject({ status: 503, message: JSON.stringify({ health: "false", reason }) });
    t.match(await s.ask(), { ...fault("etcd", "ETCD_UNHEALTHY", reason), etcd: { fix } }, "etcd is the cause");
    main.clearFaults();
  }
});

scene("a control plane that has only just been set up", async (t, s) => {
  await runningStoreNode(s, { ageMs: MINUTE });
  s.close(10259);
  const run = s.start("status");
  t.equal(await run.exited, 0);
  t.match(run.stdout, /kube-scheduler does not answer[^]*\nhealth +no fault so far, but the node is still starting\n$/);
});

scene("status fits one screen with much broken, and ends with the verdict", async (t, s) => {
  const { main, api } = await runningStoreNode(s);
  s.system.disk.bavail = 0;
  s.node.write("/proc/net/route", ROUTES);
  for (const port of [10257, 10259, 3988]) s.close(port);
  await Promise.all([main.stop(), api.stop()]);
  const run = s.start("status");
  t.equal(await run.exited, 1);
  const lines = run.stdout.trimEnd().split("\n");
  t.ok(lines.reduce((rows, line) => rows + Math.ceil(line.length / 120), 0) <= 24, run.stdout);
  t.equal(lines.at(-1), "health        FAULT: the first failed check is disks (DISK_FULL)");
});

scene("pods that keep failing to start", async (t, s) => {
  await joinedWorker(s);
  await s.clock.advance(HOUR);
  const attempt = (ending) =>
    `time="x" level=error msg="RunPodSandbox for &PodSandboxMetadata{Name:hostname,} ${ending}`;
  const failure = (error) => attempt(`failed, error" error="${error}"`);
  const NO_ADDRESS = failure(`failed to setup network for sandbox \\"${"a".repeat(64)}\\": no IP addresses available`);
  const ask = (...entries) => {
    s.system.recent = entries.map(([secondsAgo, text]) => [s.clock.uptime() / 1000 - secondsAgo, text]);
    return s.ask();
  };
  const said = /last error: failed to setup network for sandbox: no IP addresses available$/;
  t.match(await ask([55, NO_ADDRESS], [5, NO_ADDRESS]), fault("pod sandboxes", "POD_SANDBOX_FAILED", said));
  t.match(await ask([35, NO_ADDRESS], [5, NO_ADDRESS]), HEALTHY, "an interface is being attached");
  t.match(await ask([55, NO_ADDRESS], [30, attempt("returns sandbox id a")], [5, NO_ADDRESS]), HEALTHY, "others start");
  t.match(await ask([119, NO_ADDRESS], [65, NO_ADDRESS]), HEALTHY, "no pod is waiting any more");
  const own = failure('no runtime for \\"gvisor\\" is configured');
  t.match(await ask([55, own], [5, own]), HEALTHY, "the pod's own mistake");
});

scene("a harmless change to a file does not hide a real fault", async (t, s) => {
  await joinedWorker(s);
  s.replace("/etc/sysctl.d/99-k8s-general.conf", "# a note\n");
  t.match(await s.ask(), fault("files", "FILES_DRIFTED", /sysctl/));
  s.system.units["kubelet.service"] = { ...RESTARTING, NRestarts: 3 };
  s.system.journal["kubelet.service"] = [
    ["kubelet", 'E0101 00:00:00.000000 1 pod_workers.go:1] "Error syncing pod, skipping"'],
    ["systemd", "Starting kubelet.service - Kubernetes Kubelet Server..."],
    ["systemd", "kubelet.service: Control process exited, code=exited, status=1/FAILURE"],
  ];
  await s.clock.advance(HOUR);
  const [code, said] = ["KUBELET_NOT_RUNNING", /last error: kubelet.service: Control process exited/];
  t.match(await s.ask(), fault("kubelet", code, said), "nor is an earlier process's error quoted");
});
