// The real kubelet, kube-proxy and containerd read what nodeup writes. Each runs alone, in a network with no interface.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { KUBE_PROXY_SETTINGS, KUBELET_SETTINGS, kubernetesMinor, RETIRED_GATES } from "@nodeboot/kops";
import { parse as parseToml } from "smol-toml";
import t from "tap";
import { parse as parseYaml } from "yaml";
import { plan } from "../../packages/nodeup/test/plan-fixture.ts";
import { TOOLS, UNPACKED } from "./support/tools.ts";

const CONTAINERD = `${UNPACKED}/usr/bin/containerd`;
const CRI = "io.containerd.grpc.v1.cri";

/** As nobody, so that a program that gets further than expected can change nothing. */
function output(program, ...args) {
  const alone = ["--net", "--setuid=65534", "--setgid=65534"];
  const { stdout, stderr } = spawnSync("unshare", [...alone, program, ...args], { encoding: "utf8", timeout: 60_000 });
  return stdout + stderr;
}

const KubernetesVersion = /v(\S+)/.exec(output(`${TOOLS}/bin/kubelet`, "--version"))[1];
const minor = kubernetesMinor(KubernetesVersion);

/** kubelet opens the CA once it has validated its flags, config and TLS settings, and before it changes anything. */
const VALIDATED = /unable to load client CA file/;

function kubeletSays(t, KubeletConfig) {
  const tasks = plan({ KubernetesVersion, KubeletConfig });
  const directory = readable(t, { "kubelet.conf": tasks["File//var/lib/kubelet/kubelet.conf"].content });
  const flags = /DAEMON_ARGS="(.*)"/.exec(tasks["File//etc/sysconfig/kubelet"].content)[1].split(" ");
  const own = flags.filter((flag) => !flag.startsWith("--config="));
  const paths = [`--config=${directory}/kubelet.conf`, `--client-ca-file=${directory}/absent`];
  const provider = [`--image-credential-provider-config=`, `--image-credential-provider-bin-dir=`];
  return output(`${TOOLS}/bin/kubelet`, ...own, ...paths, ...provider);
}

/** A directory that any user can reach, which the project's need not be. */
function readable(t, files) {
  const directory = mkdtempSync(`${tmpdir()}/settings-`);
  t.teardown(() => rmSync(directory, { recursive: true }));
  chmodSync(directory, 0o755);
  for (const [name, content] of Object.entries(files)) writeFileSync(`${directory}/${name}`, content);
  return directory;
}

const SAMPLES = {
  text: "x",
  path: "/x",
  boolean: true,
  integer: 5,
  duration: "5s",
  quantity: "1",
  bindAddress: "::",
  list: ["x"],
  map: { cpu: "1" },
  commaList: "x",
  thresholds: "memory.available<1Gi",
  pairs: "memory.available=1m",
  gates: {},
  taints: ["x"],
};
const everySetting = (table, samples) =>
  Object.fromEntries(Object.entries(table).map(([field, { type }]) => [field, samples[type]]));
const retiredGates = (value) =>
  Object.fromEntries(RETIRED_GATES.flatMap(({ names }) => names.split(/\s+/).map((name) => [name, value])));

t.test("the tables list exactly the flags that kubelet and kube-proxy have", async (t) => {
  for (const [program, table] of Object.entries({ kubelet: KUBELET_SETTINGS, "kube-proxy": KUBE_PROXY_SETTINGS })) {
    const help = output(`${TOOLS}/bin/${program}`, "--help");
    for (const { flag, removedIn = Infinity } of Object.values(table).filter(({ flag }) => flag)) {
      t.equal(new RegExp(`^ +(-., )?--${flag} `, "m").test(help), minor < removedIn, `${program} --${flag}`);
    }
  }
});

t.test("kubelet accepts what is left of any config, and knows every key", async (t) => {
  const configs = [
    everySetting(KUBELET_SETTINGS, SAMPLES),
    everySetting(KUBELET_SETTINGS, { ...SAMPLES, boolean: false, integer: -1, duration: "-1s" }),
    everySetting(KUBELET_SETTINGS, { ...SAMPLES, integer: 0, duration: "0s", text: "" }),
    everySetting(KUBELET_SETTINGS, { ...SAMPLES, integer: 2 ** 31, duration: "10h" }),
    { featureGates: retiredGates("true") },
    { featureGates: retiredGates("false") },
    { featureGates: { GracefulNodeShutdown: "false" }, shutdownGracePeriod: "30s" },
    {
      featureGates: { CustomCPUCFSQuotaPeriod: "true", KubeletCrashLoopBackOffMax: "true" },
      cpuCFSQuotaPeriod: "5ms",
      crashLoopBackOffMaxContainerRestartPeriod: "9s",
    },
    {
      taints: ["a=b:Never", "-:NoSchedule"],
      enforceNodeAllocatable: "none,pods,kube-reserved",
      imageGCHighThresholdPercent: 70,
    },
    ...Object.entries(KUBELET_SETTINGS).flatMap(([field, { oneOf = [] }]) => oneOf.map((word) => ({ [field]: word }))),
  ];
  for (const config of configs) {
    const said = kubeletSays(t, config);
    t.match(said, VALIDATED);
    t.notMatch(said, /strict decoding/);
  }
  t.match(kubeletSays(t, { featureGates: { NeverAGate: "true" } }), /unrecognized feature gate/, "a refusal is seen");
});

t.test("kube-proxy accepts what is left of any config", async (t) => {
  for (const samples of [
    { ...SAMPLES, gates: retiredGates("false") },
    { ...SAMPLES, integer: -1, duration: "0s" },
  ]) {
    const KubeProxy = { ...everySetting(KUBE_PROXY_SETTINGS, samples), master: "https://127.0.0.1:1" };
    const manifest = plan({ KubernetesVersion, KubeProxy })["File//etc/kubernetes/manifests/kube-proxy.manifest"];
    const flags = parseYaml(manifest.content).spec.containers[0].args.slice(3);
    t.match(output(`${TOOLS}/bin/kube-proxy`, ...flags, "--kubeconfig=/absent"), /stat \/absent: no such file/);
  }
});

/** Its log until it has booted, with the directories that it writes to hidden. */
async function containerdLog(config) {
  const script = `for d in /run /opt /etc /var/lib; do mount -t tmpfs tmpfs $d; done; exec "$0" --config "$1" 2>&1`;
  const alone = ["--net", "--mount", "--pid", "--kill-child"];
  const child = spawn("unshare", [...alone, "sh", "-ec", script, CONTAINERD, config], {
    timeout: 60_000,
    killSignal: "SIGKILL",
  });
  const exited = once(child, "exit");
  const lines = [];
  for await (const line of createInterface(child.stdout)) {
    lines.push(line);
    if (line.includes("successfully booted")) break;
  }
  child.kill("SIGKILL");
  await exited;
  return lines.join("\n");
}

t.test("containerd loads its CRI plugin, and reads each addition", async (t) => {
  const version = /\d+\.\d+\.\d+/.exec(output(CONTAINERD, "--version"))[0];
  const configAdditions = {
    'plugins."io.containerd.cri.v1.images".snapshotter': "native",
    'plugins."io.containerd.cri.v1.images".pinned_images.sandbox': "pause.test/p",
    'plugins."io.containerd.cri.v1.runtime".max_container_log_line_size': "77",
    "plugins.cri.enable_unprivileged_icmp": "True",
    "plugins.linux.shim_debug": "true",
    [`plugins.${CRI}.cdi_spec_dirs`]: '["/a", "/b"]',
    [`plugins."${CRI}".stream_server_port`]: 0,
    [`plugins."${CRI}".systemd_cgroup`]: "true",
    [`plugins."${CRI}".containerd.default_runtime_name`]: "absent",
    [`plugins."${CRI}".registry.mirrors."quay.io".endpoint`]: "http://127.0.0.1:1",
    [`plugins."${CRI}".registry.configs."quay.io".tls.insecure_skip_verify`]: "true",
    version: 3,
  };
  const containerdConfig = { version, configAdditions, registryMirrors: { "docker.io": ["http://127.0.0.1:1"] } };
  const { content } = plan({ containerdConfig })["File//etc/containerd/config.toml"];
  const inline = `${content}[plugins."${CRI}".registry.mirrors.a]\nendpoint = ["http://127.0.0.1:1"]\n`;
  const directory = readable(t, { "config.toml": content, "inline.toml": inline });
  const failure = new RegExp(`failed to load plugin ${CRI}`);
  const log = await containerdLog(`${directory}/config.toml`);
  t.match(log, /successfully booted/);
  t.notMatch(log, failure);
  t.match(await containerdLog(`${directory}/inline.toml`), failure, "a refusal is seen");
  t.has(parseToml(output(CONTAINERD, "--config", `${directory}/config.toml`, "config", "dump")).plugins[CRI], {
    containerd: { snapshotter: "native" },
    sandbox_image: "pause.test/p",
    max_container_log_line_size: 77,
    enable_unprivileged_icmp: true,
    cdi_spec_dirs: ["/a", "/b"],
  });
});
