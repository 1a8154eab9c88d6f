import { posix } from "node:path";
import { firstOfEach } from "@nodeboot/kops";
import { layoutOf } from "../../../facts/layout.ts";
import type { PlanInput } from "../../builder.ts";
import { CA_FILE } from "../../credentials.ts";
import { type HostPath, logPath } from "../../static-pod.ts";
import { API_SERVER, API_SERVER_DIRECTORY, givenSettings } from "./part.ts";

const TRUST_STORES = ["/etc/ssl", "/etc/pki/tls", "/etc/pki/ca-trust"];
/** The runtime makes those that are missing, which it cannot do in a read-only /usr. */
const RARE_TRUST_STORES = [
  "/usr/share/ssl",
  "/usr/ssl",
  "/usr/lib/ssl",
  "/usr/local/openssl",
  "/var/ssl",
  "/etc/openssl",
];

export function apiServerHostPaths(input: PlanInput, more: readonly HostPath[]): HostPath[] {
  const { immutable, caCertificates } = layoutOf(input.facts.distribution);
  const { auditLogPath, auditPolicyFile } = givenSettings(input);
  const trustStores = [...TRUST_STORES, ...(immutable ? [caCertificates] : RARE_TRUST_STORES)];
  const logsToFile = auditLogPath && auditLogPath !== "-";
  const paths: HostPath[] = [
    { name: "logfile", path: logPath(API_SERVER) },
    // Rotation renames the audit log, so its whole directory is mounted.
    ...(logsToFile ? [{ name: "auditlogpathdir", path: directoryOf(auditLogPath) }] : []),
    ...trustStores.map((path) => readOnly(path.replaceAll("/", ""), path)),
    readOnly("kubernetesca", CA_FILE),
    readOnly("srvkapi", API_SERVER_DIRECTORY),
    readOnly("srvsshproxy", "/srv/sshproxy"),
    ...(auditPolicyFile ? [readOnly("auditconfigdir", directoryOf(auditPolicyFile))] : []),
    ...more,
  ];
  // kubelet rejects a pod that mounts one path twice. The writable ones come first, and so win.
  return firstOfEach(paths, ({ path }) => path);
}

function readOnly(name: string, path: string): HostPath {
  return { name, path, readOnly: true };
}

function directoryOf(path: string): string {
  return posix.dirname(posix.normalize(path));
}
