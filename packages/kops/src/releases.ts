/** The releases of kOps whose nodes we can set up, oldest first. */
export const RELEASES = ["1.30", "1.31", "1.32", "1.33", "1.34", "1.35", "1.36", "1.37"] as const;
export type Release = (typeof RELEASES)[number];
export const NEWEST_RELEASE = RELEASES.at(-1) as Release;

/** What a release does that another does not, with the first and the last that do so. */
const TRAITS = {
  /** Most of kubelet's settings are flags, and not keys of its config file. */
  kubeletByFlags: ["1.30", "1.35"],
  /** kubelet's podInfraContainerImage names the pause image, for containerd too. */
  pauseImageFromKubelet: ["1.30", "1.34"],
  /** containerd's config is version 2 for containerd 2 as well, and holds the mirrors itself. */
  containerdConfigAlways2: ["1.30", "1.35"],
  /** containerd's config is version 3, or 4 from containerd 2.3. */
  containerdConfigFrom3: ["1.37", "1.37"],
  namesDefaultRuntime: ["1.34", "1.37"],
  containerdAfterDbus: ["1.34", "1.37"],
  /** Slices are made whatever the cgroup driver. */
  slicesForEveryDriver: ["1.34", "1.37"],
  /** crictl is installed even beside the image's own containerd, and unasked. */
  crictlDespiteSkipInstall: ["1.30", "1.33"],
  cniPluginsForEveryNetwork: ["1.30", "1.31"],
  kubenetCniVersion1: ["1.35", "1.37"],
  /** The ECR provider is told the region. Before, it had a pattern for one more partition. */
  ecrProviderKnowsRegion: ["1.33", "1.37"],
  /** conntrack, pigz, libltdl and bridge-utils, and WireGuard wherever Calico runs on Ubuntu. */
  conntrackPackages: ["1.30", "1.34"],
  /** ebtables, ethtool, socat and the cgroup tools. */
  ebtablesPackages: ["1.30", "1.33"],
  setsInotifyWatches: ["1.30", "1.35"],
  /** kube-proxy mounts its kubeconfig's folder, and not the file. */
  proxyMountsFolder: ["1.36", "1.37"],
  gvisor: ["1.36", "1.37"],
  /** We know how it sets up a control plane: before, protokube and a channels binary applied the addons. */
  controlPlaneByStaticPods: ["1.36", "1.37"],
  etcdLeases: ["1.36", "1.37"],
  /** With IRSA, only dns-controller's own role may use Route53. */
  irsaTakesRoute53: ["1.37", "1.37"],
  /** User data fetches nodeup.xz, at a URL that it gives without the suffix. */
  nodeupIsCompressed: ["1.37", "1.37"],
} as const satisfies Record<string, readonly [Release, Release]>;

export type Capabilities = Readonly<Record<keyof typeof TRAITS, boolean>>;

export function capabilitiesOf(release: Release): Capabilities {
  const at = (name: Release): number => RELEASES.indexOf(name);
  const has = ([first, last]: readonly [Release, Release]): boolean =>
    at(first) <= at(release) && at(release) <= at(last);
  return Object.fromEntries(Object.entries(TRAITS).map(([trait, range]) => [trait, has(range)])) as Capabilities;
}
