import { posix } from "node:path";
import type { Contribution, PlanInput } from "../../builder.ts";
import { required, signingKeyFile } from "../../credentials.ts";
import { file, ids } from "../../make-task.ts";
import { MANIFEST_DIRECTORY } from "../../static-pod.ts";
import type { Task } from "../../task.ts";

/** kube-apiserver has one client certificate for all of these. */
const SHARING_CLIENTS = ["main", "events", "leases"];

/** etcd-manager issues its own certificates from these CAs, and finds and mounts its volume. */
export function etcdManager(input: PlanInput): Contribution {
  const { EtcdClusterNames = [], etcdManifests = [] } = input.config;
  const authorities = EtcdClusterNames.flatMap((cluster) => authoritiesOf(input, cluster));
  const manifests = etcdManifests.flatMap((url) => {
    const text = input.manifests[url];
    const path = `${MANIFEST_DIRECTORY}/etcd-${posix.parse(url).name}.manifest`;
    // An image is baked without manifests. Their variables may hold the keys of the backup store.
    return text === undefined ? [] : [file(path, text, { mode: 0o440, fromUser: true, after: ids(authorities) })];
  });
  return { tasks: [...authorities, ...manifests] };
}

function authoritiesOf(input: PlanInput, cluster: string): Task[] {
  const keysets = {
    "etcd-manager-ca": `etcd-manager-ca-${cluster}`,
    "etcd-peers-ca": `etcd-peers-ca-${cluster}`,
    "etcd-clients-ca": SHARING_CLIENTS.includes(cluster) ? "etcd-clients-ca" : `etcd-clients-ca-${cluster}`,
  };
  return Object.entries(keysets).flatMap(([name, keyset]) => {
    const base = `/etc/kubernetes/pki/etcd-manager-${cluster}/${name}`;
    return [
      file(`${base}.crt`, required(input.config.CAs[keyset], `CAs.${keyset}`)),
      signingKeyFile(input, keyset, `${base}.key`),
    ];
  });
}
