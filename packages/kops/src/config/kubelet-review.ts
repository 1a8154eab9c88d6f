import { isIP } from "node:net";
import { parseDuration } from "@nodeboot/daemon";
import { judgeNodeLabel } from "../labels.ts";
import { KUBELET_SETTINGS, type KubeletConfig } from "./kubelet-settings.ts";
import type { NodeupConfig } from "./nodeup-config.ts";
import { parseQuantity } from "./quantity.ts";
import { kubernetesMinor, milliseconds, Review, type Reviewed, splitEntry } from "./review.ts";

type KubeletReview = Review<typeof KUBELET_SETTINGS>;

const TAINT = /^[^:=\s]+(=[^:=\s]*)?(:\w*)?$/;
const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const RESERVABLE = ["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNAL = /^((memory|allocatableMemory|pid)\.available|(node|image|container)fs\.(available|inodesFree))$/;
const NAMESPACED_SYSCTL = /^(kernel[./](shm|msg|sem$)|(net|fs[./]mqueue|user)[./])/;
const SYSCTL_PATTERN = /^([a-z\d]([\w-]*[a-z\d])?[./])*([a-z\d][\w-]*)?[a-z\d*]$/;
const CIPHER_SUITE = new RegExp(
  `^TLS_(${[
    "AES_128_GCM_SHA256|AES_256_GCM_SHA384|CHACHA20_POLY1305_SHA256",
    "(ECDHE_ECDSA|ECDHE_RSA|RSA)_WITH_AES_(128_(CBC_SHA|CBC_SHA256|GCM_SHA256)|256_(CBC_SHA|GCM_SHA384))",
    "(ECDHE_ECDSA|ECDHE_RSA|RSA)_WITH_RC4_128_SHA",
    "ECDHE_(ECDSA|RSA)_WITH_CHACHA20_POLY1305(_SHA256)?",
    "(ECDHE_)?RSA_WITH_3DES_EDE_CBC_SHA",
  ].join("|")})$`,
);

/** The settings with which this version of kubelet starts, and can register its node. */
export function reviewKubelet(
  config: Pick<NodeupConfig, "KubeletConfig" | "KubernetesVersion">,
): Reviewed<KubeletConfig> & { readonly neededFlags: readonly string[] } {
  const minor = kubernetesMinor(config.KubernetesVersion);
  const review = new Review("KubeletConfig", KUBELET_SETTINGS, config.KubeletConfig, minor);
  reviewSysctls(review);
  review.applyTable();
  reviewValues(review);
  reviewPairs(review);
  reviewReservations(review);
  reviewEviction(review);
  reviewTaints(review);
  return { value: review.value, warnings: review.warnings, neededFlags: review.neededFlags };
}

function reviewSysctls(review: KubeletReview): void {
  const { allowedUnsafeSysctls = [], experimentalAllowedUnsafeSysctls: former = [] } = review.value;
  if (former.length > 0) {
    const all = [...new Set([...allowedUnsafeSysctls, ...former])];
    review.mend("allowedUnsafeSysctls", all, "given the entries of experimentalAllowedUnsafeSysctls");
  }
  review.sift(
    "allowedUnsafeSysctls",
    (name) => !(NAMESPACED_SYSCTL.test(name) && SYSCTL_PATTERN.test(name)) && "it is no namespaced sysctl",
  );
}

function reviewValues(review: KubeletReview): void {
  const { cloudProvider, containerLogMaxSize, logFormat, memorySwapBehavior } = review.value;
  review.sift("tlsCipherSuites", (name) => !CIPHER_SUITE.test(name) && "kubelet has no such cipher suite");
  review.sift("clusterDNS", (address) => isIP(address) === 0 && "it is no IP address");
  if (cloudProvider && cloudProvider !== "external" && (cloudProvider !== "aws" || review.minor >= 27)) {
    review.mend("cloudProvider", "external", "replaced by external: this kubelet has no such provider");
  }
  if (logFormat === "") review.leaveOut("logFormat", "it must be one of text, json");
  if (containerLogMaxSize && Number.isNaN(parseQuantity(containerLogMaxSize))) {
    review.leaveOut("containerLogMaxSize", "it must be a quantity such as 10Mi");
  }
  if (memorySwapBehavior === (review.minor >= 30 ? "UnlimitedSwap" : "NoSwap")) {
    review.leaveOut("memorySwapBehavior", "Kubernetes 1.30 dropped UnlimitedSwap and added NoSwap");
  }
}

/** Settings that limit each other. One that is not given counts at kubelet's default. */
function reviewPairs(review: KubeletReview): void {
  const { value } = review;
  const { imageGCLowThresholdPercent: low, imageGCHighThresholdPercent: high = 85 } = value;
  const lowered = low === undefined && high > 0 && high <= 80 ? Math.max(0, high - 5) : undefined;
  if (lowered !== undefined) {
    review.neededFlags.push(`--image-gc-low-threshold=${lowered}`);
    review.warn(["imageGCHighThresholdPercent"], `given a low threshold of ${lowered}, as the default is not below it`);
  }
  const thresholdsCross = (): boolean =>
    (value.imageGCLowThresholdPercent ?? lowered ?? 80) >= (value.imageGCHighThresholdPercent ?? 85);
  for (const field of ["imageGCLowThresholdPercent", "imageGCHighThresholdPercent"] as const) {
    if (thresholdsCross()) review.leaveOut(field, "the low threshold (80 unless set) must be below the high one (85)");
  }
  const oldest = milliseconds(value.imageMaximumGCAge);
  if (oldest > 0 && oldest <= (milliseconds(value.imageMinimumGCAge) || 120_000)) {
    review.leaveOut("imageMaximumGCAge", "it must be more than imageMinimumGCAge (2m unless set)");
  }
  for (const field of ["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"] as const) {
    const period = milliseconds(value[field]);
    if (period > 0 && period < 1000) review.leaveOut(field, "it must be 0s, or at least 1s");
  }
  if (milliseconds(value.shutdownGracePeriodCriticalPods) > milliseconds(value.shutdownGracePeriod)) {
    review.mend("shutdownGracePeriodCriticalPods", value.shutdownGracePeriod, "cut to shutdownGracePeriod");
  }
  if (value.serializeImagePulls && (value.maxParallelImagePulls ?? 1) > 1) {
    review.leaveOut("maxParallelImagePulls", "serializeImagePulls allows only one pull at a time");
  }
  if (value.systemCgroups && !value.cgroupRoot) review.leaveOut("systemCgroups", "it needs cgroupRoot");
}

function reviewReservations(review: KubeletReview): void {
  const { value } = review;
  for (const field of ["kubeReserved", "systemReserved"] as const) {
    review.sift(field, (name, amount) => {
      if (!RESERVABLE.includes(name)) return `only ${RESERVABLE.join(", ")} can be reserved`;
      return Number.isNaN(parseQuantity(amount)) && "it must be a quantity such as 100m or 1Gi";
    });
  }
  const reservesCpu = [value.kubeReserved, value.systemReserved].some((reserved) => parseQuantity(reserved?.cpu) > 0);
  if (value.cpuManagerPolicy === "static" && !reservesCpu) {
    review.leaveOut("cpuManagerPolicy", "static needs cpu in kubeReserved or systemReserved");
  }
  const enforced = entryNames(value.enforceNodeAllocatable);
  review.sift("enforceNodeAllocatable", (name) => {
    if (name === "pods") return false;
    if (name === "none") return enforced.length > 1 && "it must stand alone";
    const [, owner, compressible] = /^(kube|system)-reserved(-compressible)?$/.exec(name) ?? [];
    if (!owner || (compressible && review.minor < 32)) return "this kubelet cannot enforce it";
    if (compressible && enforced.includes(`${owner}-reserved`)) return `${owner}-reserved covers it`;
    const cgroup = owner === "kube" ? "kubeReservedCgroup" : "systemReservedCgroup";
    return !value[cgroup] && `it needs ${cgroup}`;
  });
}

function reviewEviction(review: KubeletReview): void {
  const unknown = (signal: string): string | false =>
    (!SIGNAL.test(signal) || (signal.startsWith("containerfs") && review.minor < 29)) && "it is no eviction signal";
  const badAmount = (amount: string, zeroAllowed: boolean): string | false => {
    const isPercentage = /^(\d+(\.\d*)?|\.\d+)%$/.test(amount) && Number.parseFloat(amount) <= 100;
    const quantity = parseQuantity(amount);
    return (
      !(isPercentage || quantity > 0 || (zeroAllowed && quantity === 0)) && "it must be a percentage or a quantity"
    );
  };
  review.sift("evictionHard", (signal, amount) => unknown(signal) || badAmount(amount, false));
  review.sift("evictionMinimumReclaim", (signal, amount) => {
    return unknown(signal) || badAmount(amount, true) || (/^[0.]+%$/.test(amount) && "it must be more than 0%");
  });
  review.sift("evictionSoftGracePeriod", (signal, period) => {
    return unknown(signal) || ((parseDuration(period) ?? -1) < 0 && "it must be a duration such as 1m30s");
  });
  const graced = entryNames(review.value.evictionSoftGracePeriod);
  review.sift("evictionSoft", (signal, amount) => {
    const needsGrace = !graced.includes(signal) && amount !== "0%" && amount !== "100%";
    return unknown(signal) || badAmount(amount, false) || (needsGrace && "it needs an evictionSoftGracePeriod");
  });
}

/** The API server refuses a node with a taint that has no effect, or with two of one key and effect. */
function reviewTaints(review: KubeletReview): void {
  const { taints = [] } = review.value;
  const spelled = taints.map((taint) => {
    if (!TAINT.test(taint)) return taint;
    const [pair, given] = taint.split(":");
    const effect = EFFECTS.find((known) => known.toLowerCase() === (given || "NoSchedule").toLowerCase());
    return effect ? `${pair}:${effect}` : taint;
  });
  const mended = spelled.filter((taint, index) => taint !== taints[index]);
  if (mended.length > 0) review.mend("taints", spelled, `mended to have valid effects: ${mended.join(", ")}`);
  const seen = new Set<string>();
  review.sift("taints", (taint) => {
    const [fault, keyAndEffect] = [taintFault(taint), taint.replace(/=[^:]*/, "")];
    if (fault) return fault;
    if (seen.has(keyAndEffect)) return "an earlier taint has its key and effect";
    seen.add(keyAndEffect);
    return false;
  });
}

/** Why a node cannot register with this taint, if so. */
export function taintFault(taint: string): string | undefined {
  if (!TAINT.test(taint)) return "it must be a taint such as key=value:NoSchedule";
  const [pair = "", effect = ""] = taint.split(":");
  if (!EFFECTS.includes(effect)) return `its effect must be one of ${EFFECTS.join(", ")}`;
  return judgeNodeLabel(...splitEntry(pair)).status === "invalid" ? "its key or value is not valid" : undefined;
}

function entryNames(list = ""): string[] {
  return list.split(",").map((entry) => splitEntry(entry)[0]);
}
