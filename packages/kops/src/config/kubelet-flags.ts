import { KUBELET_SETTINGS } from "./kubelet-settings.ts";
import type { Setting } from "./settings.ts";

type Field = keyof typeof KUBELET_SETTINGS;

/** kubelet has no flag for these, or kOps never used it. */
const ALWAYS_KEYS: readonly Field[] = [
  "crashLoopBackOffMaxContainerRestartPeriod",
  "eventRecordQPS",
  "imageMaximumGCAge",
  "imageMinimumGCAge",
  "maxParallelImagePulls",
  "memorySwapBehavior",
  "nodeLeaseDurationSeconds",
  "shutdownGracePeriod",
  "shutdownGracePeriodCriticalPods",
];

/** Where a flag is not its field's name with dashes, or has a value that stands for "not set". */
const IRREGULAR: Partial<Record<Field, Pick<Setting, "flag" | "unset">>> = {
  eventQPS: { unset: 0 },
  evictionMaxPodGracePeriod: { unset: 0 },
  evictionPressureTransitionPeriod: { unset: "0s" },
  imageGCHighThresholdPercent: { flag: "image-gc-high-threshold" },
  imageGCLowThresholdPercent: { flag: "image-gc-low-threshold" },
  logFormat: { flag: "logging-format", unset: "text" },
  podPidsLimit: { flag: "pod-max-pids" },
  registryPullQPS: { flag: "registry-qps" },
  resolvConf: { unset: null },
  taints: { flag: "register-with-taints" },
  volumePluginDirectory: { flag: "volume-plugin-dir" },
};

function asFlag(field: Field, setting: Setting): Setting {
  if (setting.flag || ALWAYS_KEYS.includes(field)) return setting;
  const flag = field.replace(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, "-").toLowerCase();
  return { type: setting.type, flag, ...IRREGULAR[field] };
}

/** The same settings, for a release that gives them to kubelet as flags. */
export function kubeletSettingsAsFlags(): Record<Field, Setting> {
  const entries = Object.entries(KUBELET_SETTINGS) as [Field, Setting][];
  return Object.fromEntries(entries.map(([field, setting]) => [field, asFlag(field, setting)])) as Record<
    Field,
    Setting
  >;
}
