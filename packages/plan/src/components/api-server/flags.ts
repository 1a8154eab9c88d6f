import { API_SERVER_SETTINGS, type ApiServerSettings, type NodeupConfig } from "@nodeboot/kops";
import type { PlanInput } from "../../builder.ts";
import { renderFlags } from "../../render/settings.ts";
import { oidcFlags } from "./authentication.ts";

/** The etcd cluster that each kind of override is for. */
const OVERRIDDEN = { "/events": "events", "coordination.k8s.io/leases": "leases" };

export function apiServerFlags(input: PlanInput, settings: ApiServerSettings): string[] {
  const { admissionControl, enableAdmissionPlugins, additionalServiceAccountIssuers = [] } = settings;
  const fromTable = renderFlags(API_SERVER_SETTINGS, {
    ...settings,
    ...(input.config.ControlPlaneConfig ? {} : remoteEtcd(input.config, settings)),
    logFormat: settings.logFormat || undefined,
    enableAdmissionPlugins: admissionControl?.length ? admissionControl : enableAdmissionPlugins,
  });
  return [
    ...[...fromTable, ...oidcFlags(input)].sort(),
    // The first issuer signs new tokens, so these stay last.
    ...additionalServiceAccountIssuers.map((issuer) => `--service-account-issuer=${issuer}`),
  ];
}

/** The config says 127.0.0.1 even to an instance that runs no etcd. */
function remoteEtcd({ ClusterName }: NodeupConfig, settings: ApiServerSettings): ApiServerSettings {
  const inCluster = (name: string, url: string): string =>
    url.replaceAll("127.0.0.1", `${name}.etcd.internal.${ClusterName}`);
  return {
    etcdServers: settings.etcdServers?.map((url) => inCluster("main", url)),
    etcdServersOverrides: settings.etcdServersOverrides?.map((override) => {
      const [, name] = Object.entries(OVERRIDDEN).find(([resource]) => override.startsWith(resource)) ?? [];
      return name ? inCluster(name, override) : override;
    }),
  };
}
