import { CONTROLLER_MANAGER_SETTINGS } from "@nodeboot/kops";
import type { Contribution, PlanInput } from "../../builder.ts";
import { CA_FILE, CLUSTER_CA, signingKeyFile, signingPair } from "../../credentials.ts";
import { layoutOf } from "../../layout.ts";
import { fileId } from "../../make-task.ts";
import { renderFlags } from "../../render/settings.ts";
import { trustStoresOf } from "../../static-pod.ts";
import { electedPod, keyDirectoryOf, kubeconfigOf, ownServingPair, stateDirectoryOf } from "./elected-pod.ts";

const NAME = "kube-controller-manager";

export function controllerManager(input: PlanInput): Contribution {
  const settings = input.config.ControlPlaneConfig?.KubeControllerManager ?? {};
  const keys = keyDirectoryOf(NAME);
  const plugins = input.config.KubeletConfig.volumePluginDirectory || layoutOf(input.facts.distribution).volumePlugins;
  const fixed = { rootCAFile: CA_FILE, serviceAccountPrivateKeyFile: `${keys}/service-account.key` };
  return electedPod(input, {
    name: NAME,
    section: "KubeControllerManager",
    healthPort: 10257,
    settings,
    flags: [
      ...renderFlags(CONTROLLER_MANAGER_SETTINGS, { ...settings, ...fixed, ...ownServingPair(NAME, settings) }),
      `--kubeconfig=${kubeconfigOf(NAME)}`,
      `--cluster-signing-cert-file=${keys}/ca.crt`,
      `--cluster-signing-key-file=${keys}/ca.key`,
      `--flex-volume-plugin-dir=${plugins}`,
    ],
    reads: [
      ...signingPair(input, CLUSTER_CA, `${keys}/ca`),
      signingKeyFile(input, "service-account", fixed.serviceAccountPrivateKeyFile),
    ],
    borrows: [fileId(CA_FILE)],
    hostPaths: [
      ...trustStoresOf(input),
      { name: "cabundle", path: CA_FILE, readOnly: true },
      { name: "srvkcm", path: keys, readOnly: true },
      { name: "varlibkcm", path: stateDirectoryOf(NAME), readOnly: true },
      { name: "volplugins", path: plugins },
    ],
  });
}
