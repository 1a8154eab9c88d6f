import type { Contribution, PlanInput } from "../builder.ts";
import type { HostsTask } from "../task.ts";

type Records = HostsTask["records"];

/** With dns=none, user data gives the control plane's addresses and no name server knows them. */
export function controlPlaneHosts(input: PlanInput): Contribution {
  return hosts(internalNames(input, ["api", "kops-controller"], input.cluster.addresses));
}

export function controlPlaneAndEtcdHosts(input: PlanInput): Contribution {
  return hosts({
    ...internalNames(input, ["api", "kops-controller"], input.cluster.addresses),
    ...internalNames(input, ["main.etcd", "events.etcd"], input.cluster.etcdAddresses),
  });
}

/** With dns=none, a control plane finds the API on itself. */
export function localApiHosts(input: PlanInput): Contribution {
  if (!input.config.usesNoneDNS) return controlPlaneHosts(input);
  const publicName = input.config.APIServerConfig?.API?.publicName;
  const loopback = ["127.0.0.1"];
  return hosts({ ...internalNames(input, ["api"], loopback), ...(publicName && { [publicName]: loopback }) });
}

function internalNames({ config }: PlanInput, services: readonly string[], addresses: readonly string[]): Records {
  if (addresses.length === 0) return {};
  return Object.fromEntries(services.map((service) => [`${service}.internal.${config.ClusterName}`, addresses]));
}

function hosts(records: Records): Contribution {
  if (Object.keys(records).length === 0) return {};
  return { tasks: [{ id: "UpdateEtcHosts", kind: "hosts", path: "/etc/hosts", records, after: [] }] };
}
