import type { KubeletConfig } from "@nodeboot/kops";
import { RESOLVED_UPLINKS } from "../../facts/index.ts";
import type { PlanInput } from "../builder.ts";
import { CA_FILE } from "../credentials.ts";

export const SERVING_CERTIFICATE = "/srv/kubernetes/kubelet-server.crt";
export const SERVING_KEY = "/srv/kubernetes/kubelet-server.key";

/** The config's settings, with nodeup's defaults beneath them and what only nodeup may decide on top. */
export function kubeletSettings(input: PlanInput): KubeletConfig {
  const given = input.config.KubeletConfig;
  return {
    authenticationTokenWebhook: true,
    runtimeRequestTimeout: "15m0s",
    resolvConf: input.facts.usesResolved ? RESOLVED_UPLINKS : undefined,
    ...given,
    authorizationMode: given.authorizationMode || "Webhook",
    volumePluginDirectory: given.volumePluginDirectory || "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/",
    eventRecordQPS: given.eventQPS ?? given.eventRecordQPS,
    // kubelet exits when it is given a restricted label, and kOps gives every worker one.
    nodeLabels: undefined,
    ...fixedSettings(input),
  };
}

/** One line for each setting that does not reach kubelet as it was given. */
export function kubeletNotes(input: PlanInput): string[] {
  const given = input.config.KubeletConfig;
  const notes = Object.entries(fixedSettings(input))
    .filter(([field, value]) => (given[field as keyof KubeletConfig] || value) !== value)
    .map(([field, value]) => `KubeletConfig.${field} is replaced by ${value}, as in kOps`);
  if (given.podInfraContainerImage) {
    notes.push("KubeletConfig.podInfraContainerImage has no effect, as in kOps: set containerd's sandboxImage");
  }
  const labels = Object.keys(given.nodeLabels ?? {});
  if (labels.length > 0) notes.push(`kops-controller sets these labels once the node has joined: ${labels.join(", ")}`);
  return notes;
}

function fixedSettings({ facts }: PlanInput): Record<string, string> {
  return {
    hostnameOverride: facts.nodeName,
    clientCAFile: CA_FILE,
    tlsCertFile: SERVING_CERTIFICATE,
    tlsPrivateKeyFile: SERVING_KEY,
  };
}
