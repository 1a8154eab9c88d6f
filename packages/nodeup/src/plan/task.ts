/** Shown in logs and status, such as `File//etc/crictl.yaml` or `Service/kubelet.service`. */
export type TaskId = string;

/** The id of the certificate request. Operators search their logs for kOps's name of it. */
export const BOOTSTRAP_TASK: TaskId = "BootstrapClient";

/** A download that is trusted through its hash alone. */
export interface AssetSource {
  /** Lower-case hex SHA-256. */
  readonly sha256: string;
  /** Mirrors, best first. */
  readonly urls: readonly string[];
}

export type CertificateName = "kubelet" | "kubelet-server" | "kube-proxy" | "kube-router" | "etcd-client-cilium";

export interface CertificateRequest {
  readonly name: CertificateName;
  /** The signing keyset, such as `kubernetes-ca`, the id of its keypair, and its PEM bundle. */
  readonly signer: string;
  readonly keypairId: string;
  readonly caBundle: string;
}

export interface FileTask {
  readonly kind: "file";
  readonly path: string;
  readonly content: string | Uint8Array;
  readonly mode: number;
  /** Default: the user that nodeup runs as. */
  readonly owner?: { readonly uid: number; readonly gid: number };
  /** The content is never shown. */
  readonly secret?: boolean;
  /** Another program owns the content once the file exists, as with a log. */
  readonly ifAbsent?: boolean;
}

export interface DirectoryTask {
  readonly kind: "directory";
  readonly path: string;
  readonly mode: number;
}

/** Asks kops-controller for certificates. Its id is BOOTSTRAP_TASK. */
export interface CertificatesTask {
  readonly kind: "certificates";
  readonly requests: readonly CertificateRequest[];
}

/** A file that holds what BOOTSTRAP_TASK obtained, and so comes after it. */
export type CredentialTask = {
  readonly kind: "credential";
  readonly path: string;
  readonly mode: number;
  readonly name: CertificateName;
} & ({ readonly form: "certificate" | "key" } | { readonly form: "kubeconfig"; readonly server: string });

/** A download that is installed as it is. */
export interface AssetTask {
  readonly kind: "asset";
  readonly source: AssetSource;
  readonly path: string;
  readonly mode: number;
}

/** A tar archive. Each regular file whose name, less any `./`, matches `members` goes to `directory` by its base name. */
export interface ArchiveTask {
  readonly kind: "archive";
  readonly source: AssetSource;
  /** The source text of a regular expression. */
  readonly members: string;
  readonly directory: string;
  readonly mode: number;
  /** Base names that the archive must hold. */
  readonly required: readonly string[];
}

/** A plan has at most one, so that packages go in one transaction. */
export interface PackagesTask {
  readonly kind: "packages";
  readonly manager: "apt" | "dnf";
  readonly names: readonly string[];
}

/** Loads the settings under /etc/sysctl.d when a task in `triggers` has changed one. */
export interface SysctlTask {
  readonly kind: "sysctl";
}

/** A module that cannot be loaded is a warning: the kernel may have it built in. */
export interface ModuleTask {
  readonly kind: "module";
  readonly name: string;
}

/**
 * The state of a unit; its file is a FileTask. An absent field leaves that state alone, and false turns it off.
 * A running unit is restarted when a task in `triggers` has changed something. Jobs are queued and not awaited.
 */
export interface UnitTask {
  readonly kind: "unit";
  /** With its suffix. */
  readonly name: string;
  readonly enabled?: boolean;
  readonly running?: boolean;
  /** For a unit that does its work and ends: it starts once a boot, and is not restarted for being inactive. */
  readonly oncePerBoot?: boolean;
}

export type Action =
  | FileTask
  | DirectoryTask
  | CertificatesTask
  | CredentialTask
  | AssetTask
  | ArchiveTask
  | PackagesTask
  | SysctlTask
  | ModuleTask
  | UnitTask;

export interface TaskEdges {
  readonly id: TaskId;
  /** Tasks that must have finished before this one starts. */
  readonly after: readonly TaskId[];
  /** Those of `after` whose changes call for this task to act again. The call survives a crash. */
  readonly triggers?: readonly TaskId[];
}

export type Task = TaskEdges & Action;
