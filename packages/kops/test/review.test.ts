import t from "tap";
import {
  capabilitiesOf,
  formatProblem,
  kubernetesMinor,
  reviewContainerd as review,
  reviewKubelet,
  reviewKubeProxy,
} from "../src/index.ts";

const reviewContainerd = (config, release = "1.36") => review(config, capabilitiesOf(release));

const kubelet = (minor, KubeletConfig) => reviewKubelet({ KubeletConfig, KubernetesVersion: `1.${minor}.0` });
const OLD = 'plugins."io.containerd.grpc.v1.cri"';
const RUNTIME = 'plugins."io.containerd.cri.v1.runtime"';
const IMAGES = 'plugins."io.containerd.cri.v1.images"';

t.test("a version is read from a number or a build's URL", async (t) => {
  const versions = ["1.34.2", "v1.25.0-rc.1", "1.30", "http://1.2.3.4/release/v1.36.1/", "https://ci.test/latest"];
  t.strictSame(versions.map(kubernetesMinor), [34, 25, 30, 36, Infinity]);
});

t.test("what this kubelet would exit at is mended or left out, and named", async (t) => {
  const cases = [
    [34, { registerSchedulable: true }, {}],
    [25, { networkPluginName: "cni" }, {}],
    [34, { experimentalAllowedUnsafeSysctls: ["net.a", "vm.b"] }, { allowedUnsafeSysctls: ["net.a"] }],
    [31, { featureGates: { InTreePluginAWSUnregister: "true", New: "1" } }, { featureGates: { New: "1" } }],
    [34, { featureGates: { NodeSwap: "false" } }, { featureGates: {} }],
    [37, { featureGates: { NodeSwap: "true" } }, { featureGates: {} }],
    [34, { crashLoopBackOffMaxContainerRestartPeriod: "45s" }, {}],
    [26, { maxParallelImagePulls: 2 }, {}],
    [30, { memorySwapBehavior: "UnlimitedSwap" }, {}],
    [34, { cgroupDriver: "Systemd" }, { cgroupDriver: "systemd" }],
    [34, { maxPods: 2 ** 31 }, {}],
    [27, { cloudProvider: "aws" }, { cloudProvider: "external" }],
    [
      34,
      { shutdownGracePeriod: "5s", shutdownGracePeriodCriticalPods: "10s" },
      { shutdownGracePeriod: "5s", shutdownGracePeriodCriticalPods: "5s" },
    ],
    [34, { cpuManagerPolicy: "static" }, {}],
    [34, { kubeReserved: { cpu: "1", memory: "1GB", disk: "1" } }, { kubeReserved: { cpu: "1" } }],
    [34, { enforceNodeAllocatable: "pods, kube-reserved" }, { enforceNodeAllocatable: "pods" }],
    [
      34,
      { evictionHard: "memory.free<1Gi,pid.available<5%,nodefs.available<101%" },
      { evictionHard: "pid.available<5%" },
    ],
    [34, { evictionSoft: "memory.available<1Gi" }, { evictionSoft: "" }],
    [
      34,
      { taints: ["a", "b=c:noexecute", "a=d:NoSchedule", "e:Never", "f/g/h:NoExecute"] },
      { taints: ["a:NoSchedule", "b=c:NoExecute"] },
    ],
    [
      34,
      { taints: ["", "a b:NoSchedule", "a=b=c:NoSchedule", "a:NoSchedule:c", "d=e"] },
      { taints: ["d=e:NoSchedule"] },
    ],
  ];
  for (const [minor, given, expected] of cases) {
    const { value, warnings } = kubelet(minor, given);
    t.strictSame(value, expected);
    t.match(warnings.map(formatProblem).join("\n"), Object.keys(given).at(-1));
  }
});

t.test("what this kubelet takes is passed on in silence", async (t) => {
  const cases = [
    [33, { registerSchedulable: true, nvidiaGPUs: 0, featureGates: { NodeSwap: "false", SidecarContainers: "true" } }],
    [30, { featureGates: { InTreePluginAWSUnregister: "true" }, cpuCFSQuotaPeriod: "100ms", podPidsLimit: -1 }],
    [34, { featureGates: { CustomCPUCFSQuotaPeriod: "true" }, cpuCFSQuotaPeriod: "50ms" }],
    [35, { crashLoopBackOffMaxContainerRestartPeriod: "45s", cpuManagerPolicy: "static", kubeReserved: { cpu: "1m" } }],
    [34, { evictionSoft: "memory.available<1Gi", evictionSoftGracePeriod: "memory.available=1m", clusterDNS: "::a" }],
  ];
  for (const [minor, given] of cases)
    t.strictSame(kubelet(minor, given), { value: given, warnings: [], neededFlags: [] });
});

t.test("kube-proxy's settings are reviewed too", async (t) => {
  const given = {
    proxyMode: "nftables",
    conntrackMin: -1,
    metricsBindAddress: "localhost",
    cpuRequest: "1",
    cpuLimit: "500m",
    clusterCIDR: "10.0.0.0/8,11.0.0.0/8",
  };
  const { value, warnings } = reviewKubeProxy(given, "1.30.0");
  t.strictSame(value, { cpuRequest: "500m", cpuLimit: "500m", clusterCIDR: "10.0.0.0/8" });
  t.equal(warnings.length, 5);
  t.strictSame(reviewKubeProxy({ proxyMode: "nftables", metricsBindAddress: "[::]:10249" }, "1.31.0").warnings, []);
});

t.test("an addition goes where this containerd reads it, as the type that it wants, or is left out", async (t) => {
  const cases = [
    ["2.1.0", `${OLD}.sandbox_image`, "p", "io.containerd.cri.v1.images pinned_images sandbox", "p"],
    ["2.1.0", `${OLD}.containerd.snapshotter`, "s", "io.containerd.cri.v1.images snapshotter", "s"],
    ["2.1.0", `${OLD}.enable_cdi`, "true", "io.containerd.cri.v1.runtime enable_cdi", true],
    ["2.1.0", `${OLD}.stream_server_port`, 10, "io.containerd.grpc.v1.cri stream_server_port", "10"],
    ["2.1.0", `${IMAGES}.max_concurrent_downloads`, "6", "io.containerd.cri.v1.images max_concurrent_downloads", 6],
    ["2.1.0", `${RUNTIME}.cdi_spec_dirs`, '["/a", "/b"]', "io.containerd.cri.v1.runtime cdi_spec_dirs", ["/a", "/b"]],
    ["2.1.0", `${RUNTIME}.novel`, 1, "io.containerd.cri.v1.runtime novel", 1],
    ["1.7.28", `${IMAGES}.snapshotter`, "s", "io.containerd.grpc.v1.cri containerd snapshotter", "s"],
    ["1.7.28", "plugins.io.containerd.grpc.v1.cri.enable_cdi", "True", "io.containerd.grpc.v1.cri enable_cdi", true],
    ["1.7.28", `${IMAGES}.use_local_image_pull`, "true"],
    ["1.7.28", `${OLD}.max_concurrent_downloads`, "hunter2"],
    ["1.7.28", `${OLD}.containerd`, "hunter2"],
    ["1.7.28", `${OLD}.containerd.default_runtime_name`, "hunter2"],
    ["2.1.0", "version", 2],
  ];
  for (const [version, name, given, path, value] of cases) {
    const reviewed = reviewContainerd({ version, configAdditions: { [name]: given } });
    t.strictSame(reviewed.value.additions, path ? [{ name, path: ["plugins", ...path.split(" ")], value }] : []);
    t.match(reviewed.warnings[0].path, name);
    t.notMatch(JSON.stringify(reviewed.warnings), "hunter2");
  }
});

t.test("of two spellings of one key, this version's own wins", async (t) => {
  const configAdditions = { [`${OLD}.enable_cdi`]: "false", [`${RUNTIME}.enable_cdi`]: "true" };
  t.match(reviewContainerd({ version: "2.1.0", configAdditions }).value.additions, { length: 1, 0: { value: true } });
});

t.test("inline mirrors join the others, inline TLS gives way to them, and a login stays", async (t) => {
  const configAdditions = {
    [`${OLD}.registry.mirrors."docker.io".endpoint`]: "https://b.test",
    [`${OLD}.registry.configs."b.test".tls.insecure_skip_verify`]: "true",
    [`${OLD}.registry.configs."b.test".auth.password`]: 1234,
  };
  const registryMirrors = { "docker.io": ["https://a.test"] };
  const { value, warnings } = reviewContainerd({ version: "1.7.28", configAdditions, registryMirrors });
  t.strictSame(value.mirrors, { "docker.io": ["https://a.test", "https://b.test"] });
  t.strictSame(
    value.additions.map(({ value }) => value),
    ["1234"],
  );
  t.match(warnings.map(formatProblem).join("\n"), /tls.* is left out[^]*moved to registryMirrors/);
  t.equal(reviewContainerd({ version: "1.7.28", configAdditions }).value.additions.length, 3);
});

t.test("a setting that needs one which the operator left unsaid is kept, and gets it", async (t) => {
  const KubeletConfig = { cpuCFSQuotaPeriod: "50ms", imageGCHighThresholdPercent: 75 };
  const { value, neededFlags, warnings } = reviewKubelet({ KubeletConfig, KubernetesVersion: "1.32.0" });
  t.same([value, warnings.length], [KubeletConfig, 2]);
  t.same(neededFlags, ["--feature-gates=CustomCPUCFSQuotaPeriod=true", "--image-gc-low-threshold=70"]);
});

t.test("the version of containerd's config follows the release and the binary", async (t) => {
  const versions = (release) =>
    [undefined, "1.7.28", "2.2.4", "2.3.0", "v2.10.1"].map(
      (version) => reviewContainerd({ version }, release).value.version,
    );
  t.same(versions("1.35"), [2, 2, 2, 2, 2]);
  t.same(versions("1.36"), [2, 2, 3, 3, 3]);
  t.same(versions("1.37"), [3, 2, 3, 4, 4]);
});
