import type { Contribution, PlanInput } from "../../builder.ts";
import { certificateRequest, CLUSTER_CA, pemFile, podRestart, signingPair } from "../../credentials.ts";
import { linesFile, systemUser } from "../../make-task.ts";
import { renderYaml } from "../../render/yaml.ts";
import { CILIUM_ETCD_SIGNER } from "../cilium.ts";

const NAME = "kops-controller";
const DIRECTORY = "/etc/kubernetes/kops-controller";
const owner = { uid: 10011, gid: 0 };

/** What its pod reads from the host. The pod itself is a DaemonSet's, which channels applies. */
export function kopsController(input: PlanInput): Contribution {
  const { config, cluster } = input;
  const keysets = [CLUSTER_CA, ...(config.UseCiliumEtcd ? [CILIUM_ETCD_SIGNER] : [])];
  const reads = [
    pemFile(NAME, "certificate", `${DIRECTORY}/${NAME}.crt`, { owner }),
    pemFile(NAME, "key", `${DIRECTORY}/${NAME}.key`, { mode: 0o600, owner }),
    ...keysets.flatMap((keyset) => signingPair(input, keyset, `${DIRECTORY}/${keyset}`, { owner })),
    linesFile(`${DIRECTORY}/keypair-ids.yaml`, renderYaml(config.KeypairIDs), { mode: 0o600, owner }),
  ];
  const serves = [`${NAME}.internal.${config.ClusterName}`, ...cluster.addresses];
  return {
    certificates: [certificateRequest(input, NAME, { commonName: NAME, serves })],
    tasks: [systemUser(NAME, owner.uid), ...reads, podRestart(input, NAME, reads)],
  };
}
