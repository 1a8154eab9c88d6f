// The real kubelet, kube-proxy and containerd read what nodeup writes. Each runs alone, in a network with no interface.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { KUBE_PROXY_SETTINGS, KUBELET_SETTINGS, kubeletSettingsAsFlags } from "@nodeboot/kops";
import { kubernetesMinor, RETIRED_GATES } from "@nodeboot/kops";
import { parse as parseToml } from "smol-toml";
import t from "tap";
import { parse as parseYaml } from "yaml";
import { buildPlan } from "@nodeboot/plan/assemble.ts";
import { planInput } from "../../packages/nodeup/test/plan-fixture.ts";
import { FORKY, TOOLS, UNPACKED } from "./support/tools.ts";

const CONTAINERD = `${UNPACKED}/usr/bin/containerd`;
const CONTAINERD_2 = `${FORKY}/usr/bin/containerd`;
const CRI = "io.containerd.grpc.v1.cri";
const CRI_IMAGES = "io.containerd.cri.v1.images";
const CRI_RUNTIME = "io.containerd.cri.v1.runtime";
const DROP_IN = "File//etc/systemd/system/kubelet.service.d/00-nodeup-flags.conf";
/** One release that gives kubelet flags, and one that gives it a config file. */
const LAYOUTS = ["1.34", "1.36"];

const plan = (config, release = "1.36") =>
  Object.fromEntries(buildPlan(planInput(config, {}, { release })).tasks.map((task) => [task.id, task]));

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

function kubeletSays(t, KubeletConfig, release, { dropIn = true } = {}) {
  const tasks = plan({ KubernetesVersion, KubeletConfig }, release);
  const directory = readable(t, { "kubelet.conf": tasks["File//var/lib/kubelet/kubelet.conf"].content });
  const words = /DAEMON_ARGS="(.*)"/.exec(tasks["File//etc/sysconfig/kubelet"].content)[1].split(" ");
  // systemd takes off the quotes of a word.
  const flags = words.map((word) => word.replace(/^\\"(.*)\\"$/, "$1"));
  const own = flags.filter((flag) => !flag.startsWith("--config="));
  const added = (dropIn && tasks[DROP_IN]?.content.match(/--[\w=-]+/g)) || [];
  const paths = [`--config=${directory}/kubelet.conf`, `--client-ca-file=${directory}/absent`];
  const provider = [`--image-credential-provider-config=`, `--image-credential-provider-bin-dir=`];
  const said = output(`${TOOLS}/bin/kubelet`, ...own, ...added, ...paths, ...provider);
  return said.replace(/^Flag .* has been deprecated.*\n/gm, "");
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
  for (const [program, table] of Object.entries({
    kubelet: kubeletSettingsAsFlags(),
    "kube-proxy": KUBE_PROXY_SETTINGS,
  })) {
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
      allowedUnsafeSysctls: ["net.core.somaxconn", "kernel.msg*"],
      clusterDNS: "10.0.0.10,10.0.0.11",
      containerLogMaxSize: "5Mi",
      evictionSoft: "memory.available<1Gi,nodefs.available<15%",
      evictionSoftGracePeriod: "memory.available=1m,nodefs.available=2m",
      evictionMinimumReclaim: "memory.available=1Mi,nodefs.available=5%",
      featureGates: { GracefulNodeShutdown: "tRue", KubeletCrashLoopBackOffMax: "fALSE" },
      imageGCLowThresholdPercent: 50,
      taints: ["a=b:NoSchedule", "c:NoExecute", "d=:PreferNoSchedule"],
      tlsCipherSuites: ["TLS_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"],
    },
    { clusterDNS: "x", evictionHard: "x<1", kubeReserved: { x: "1" }, taints: ["-"], tlsCipherSuites: ["x"] },
    { maxParallelImagePulls: 3 },
    {
      taints: ["a=b:Never", "-:NoSchedule"],
      enforceNodeAllocatable: "none,pods,kube-reserved",
      imageGCHighThresholdPercent: 70,
    },
    ...Object.entries(KUBELET_SETTINGS).flatMap(([field, { oneOf = [] }]) => oneOf.map((word) => ({ [field]: word }))),
  ];
  for (const release of LAYOUTS) {
    for (const config of configs) {
      const said = kubeletSays(t, config, release);
      t.match(said, VALIDATED, `kOps ${release}`);
      t.notMatch(said, /strict decoding/);
    }
    const unknown = { featureGates: { NeverAGate: "true" } };
    t.match(kubeletSays(t, unknown, release), /unrecognized feature gate/, "a refusal is seen");
  }
});

t.test("kubelet takes cpuCFSQuotaPeriod with the drop-in's gate, and keeps the operator's gates", async (t) => {
  const gate = { KubeletCrashLoopBackOffMax: "true" };
  const config = { cpuCFSQuotaPeriod: "5ms", featureGates: gate, crashLoopBackOffMaxContainerRestartPeriod: "9s" };
  for (const release of LAYOUTS) {
    t.match(kubeletSays(t, config, release), VALIDATED, `kOps ${release}`);
    t.match(kubeletSays(t, config, release, { dropIn: false }), /requires feature gate CustomCPUCFSQuotaPeriod/);
  }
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
async function containerdLog(program, config) {
  const script = `for d in /run /opt /etc /var/lib; do mount -t tmpfs tmpfs $d; done; exec "$0" --config "$1" 2>&1`;
  const alone = ["--net", "--mount", "--pid", "--kill-child"];
  const child = spawn("unshare", [...alone, "sh", "-ec", script, program, config], {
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

t.test("containerd 1 loads its CRI plugin, and reads each addition", async (t) => {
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
  const log = await containerdLog(CONTAINERD, `${directory}/config.toml`);
  t.match(log, /successfully booted/);
  t.notMatch(log, failure);
  t.match(await containerdLog(CONTAINERD, `${directory}/inline.toml`), failure, "a refusal is seen");
  t.has(parseToml(output(CONTAINERD, "--config", `${directory}/config.toml`, "config", "dump")).plugins[CRI], {
    containerd: { snapshotter: "native" },
    sandbox_image: "pause.test/p",
    max_container_log_line_size: 77,
    enable_unprivileged_icmp: true,
    cdi_spec_dirs: ["/a", "/b"],
  });
});

const MIRROR = "http://127.0.0.1:1";
const OLD_NAMES = {
  [`plugins."${CRI}".containerd.snapshotter`]: "native",
  [`plugins."${CRI}".containerd.runtimes.other.runtime_type`]: "io.containerd.runc.v2",
  [`plugins."${CRI}".max_container_log_line_size`]: "77",
  [`plugins."${CRI}".cdi_spec_dirs`]: '["/a", "/b"]',
  [`plugins."${CRI}".max_concurrent_downloads`]: 7,
};
const NEW_NAMES = {
  [`plugins."${CRI_IMAGES}".snapshotter`]: "native",
  [`plugins."${CRI_RUNTIME}".containerd.runtimes.other.runtime_type`]: "io.containerd.runc.v2",
  [`plugins."${CRI_RUNTIME}".max_container_log_line_size`]: "77",
  [`plugins."${CRI_RUNTIME}".cdi_spec_dirs`]: '["/a", "/b"]',
  [`plugins."${CRI_IMAGES}".max_concurrent_downloads`]: 7,
};

for (const [release, fileVersion, pause, registry] of [
  ["1.34", 2, "pause.test/of-kubelet", { mirrors: { "docker.io": { endpoint: [MIRROR] } } }],
  ["1.36", 3, "pause.test/of-containerd", { config_path: "/etc/containerd/certs.d" }],
]) {
  for (const [names, configAdditions] of Object.entries({ old: OLD_NAMES, new: NEW_NAMES })) {
    t.test(`containerd 2 applies a config of version ${fileVersion}, with additions by ${names} names`, async (t) => {
      const containerdConfig = {
        version: /\d+\.\d+\.\d+/.exec(output(CONTAINERD_2, "--version"))[0],
        sandboxImage: "pause.test/of-containerd",
        registryMirrors: { "docker.io": [MIRROR] },
        configAdditions,
      };
      const KubeletConfig = { podInfraContainerImage: "pause.test/of-kubelet" };
      const { content } = plan({ containerdConfig, KubeletConfig }, release)["File//etc/containerd/config.toml"];
      t.equal(parseToml(content).version, fileVersion);
      const file = `${readable(t, { "config.toml": content })}/config.toml`;
      const log = await containerdLog(CONTAINERD_2, file);
      t.match(log, /successfully booted/);
      t.notMatch(log, /failed to load plugin.*\.cri\b|Ignoring unknown key/);

      const dump = output(CONTAINERD_2, "--config", file, "config", "dump").replace(/^time=.*/gm, "");
      const runtime_type = "io.containerd.runc.v2";
      const { plugins } = parseToml(dump);
      t.has(plugins, {
        [CRI_IMAGES]: {
          snapshotter: "native",
          max_concurrent_downloads: 7,
          pinned_images: { sandbox: pause },
          registry,
        },
        [CRI_RUNTIME]: {
          max_container_log_line_size: 77,
          cdi_spec_dirs: ["/a", "/b"],
          containerd: { runtimes: { runc: { runtime_type }, other: { runtime_type } } },
        },
      });
      t.has(plugins[CRI_RUNTIME].containerd.runtimes.runc.options, { SystemdCgroup: true }, "runc's driver");
    });
  }
}
