import { DaemonError } from "@nodeboot/daemon";
import { configRefusals, wantsNvidia } from "@nodeboot/kops";
import { isSupported } from "../facts/distribution.ts";
import type { PlanInput } from "./builder.ts";

const DISTRIBUTIONS = "Ubuntu from 22.04, Debian from 12, Amazon Linux 2023, and RHEL and Rocky from 9";

export function refuseUnsupported({ config, facts: { distribution, instanceType } }: PlanInput): void {
  const release = `${distribution.id} ${distribution.version}`.trim();
  refuse([
    ...(isSupported(distribution) ? [] : [`the distribution ${release} (only ${DISTRIBUTIONS})`]),
    ...(wantsNvidia(config) && instanceType?.gpuMakers.length ? [`NvidiaGPU (${instanceType.name} has a GPU)`] : []),
    ...configRefusals(config),
  ]);
}

/** Settings that are accepted because kOps does nothing with them on this worker either. */
export function inertSettingNotes({ config }: PlanInput): string[] {
  return [
    ...(wantsNvidia(config) ? ["NvidiaGPU has no effect, as in kOps: this instance has no GPU"] : []),
    ...(config.Networking.egressProxy
      ? ["Networking.egressProxy has no effect, as in kOps: user data sets a worker's proxy"]
      : []),
  ];
}

export function refuse(names: readonly string[]): void {
  if (names.length === 0) return;
  throw new DaemonError("UNSUPPORTED", `this nodeup does not support: ${names.join("; ")}`, {
    retryable: false,
    hint: "nothing was changed; correct or drop what is named, or use kOps's own nodeup for this instance group",
  });
}
