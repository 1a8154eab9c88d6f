import { posix } from "node:path";
import type { CertificateRequest, SignerName } from "./certificate-request.ts";

/** A download that is trusted through its hash alone. */
export interface AssetSource {
  /** Lower-case hex SHA-256. */
  readonly sha256: string;
  /** Mirrors, best first. */
  readonly urls: readonly string[];
  /** The mirrors serve it packed with xz. The hash is of the unpacked file. */
  readonly xz?: boolean;
}

/** Shown in logs and status, such as `File//etc/crictl.yaml` or `Service/kubelet.service`. */
export type TaskId = string;

/** The id of the certificate request. Operators search their logs for kOps's name of it. */
export const BOOTSTRAP_TASK: TaskId = "BootstrapClient";

export interface Owner {
  readonly uid: number;
  readonly gid: number;
}

export interface FileTask {
  readonly kind: "file";
  readonly path: string;
  readonly content: string | Uint8Array;
  readonly mode: number;
  /** Default: the user that nodeup runs as. */
  readonly owner?: Owner;
  /** The content is never shown. */
  readonly secret?: boolean;
  /** The content is the operator's own, so any of it may be a secret. It is shown only on request. */
  readonly fromUser?: boolean;
  /** Another program owns the content once the file exists, as with a log. */
  readonly ifAbsent?: boolean;
  /** For a first write: content whose hash is not one of these is the original, and a copy of it is kept. */
  readonly keepsOtherThan?: readonly string[] | undefined;
}

/** Undoes a file that an earlier run wrote: it goes, or what it replaced comes back. One edited since is left. */
export interface RemovalTask {
  readonly kind: "removal";
  readonly path: string;
  /** Where links led that path when the file was first written, if elsewhere. */
  readonly place?: string | undefined;
  /** Of the contents that we wrote. Without them, any content is ours. */
  readonly hashes?: readonly string[] | undefined;
  /** The system needs a file here, so it is left unless the original can be put back. */
  readonly belongsToSystem: boolean;
}

export interface DirectoryTask {
  readonly kind: "directory";
  readonly path: string;
  readonly mode: number;
}

/** A symbolic link, made under --root too. Whatever is already at `path` is left as it is. */
export interface SymlinkTask {
  readonly kind: "symlink";
  readonly path: string;
  readonly target: string;
}

/** Asks kops-controller for certificates. Its id is BOOTSTRAP_TASK. */
export interface CertificatesTask {
  readonly kind: "certificates";
  readonly requests: readonly CertificateRequest[];
}

/** A file that holds what BOOTSTRAP_TASK obtained, and so comes after it. A `chain` has the signer's certificate too. */
export type CredentialTask = {
  readonly kind: "credential";
  readonly owner?: Owner;
  readonly path: string;
  readonly mode: number;
  readonly name: string;
} & ({ readonly form: "certificate" | "chain" | "key" } | { readonly form: "kubeconfig"; readonly server: string });

/** `.kube/config` in a user's home. It is the user's own once it differs from `original`, which is written after it. */
export interface HomeKubeconfigTask {
  readonly kind: "home-kubeconfig";
  readonly directory: string;
  readonly owner: Owner;
  readonly original: CredentialTask;
}

/** The private key of one of the cluster's keypairs. No plan holds it: it is found on disk, or fetched as the task runs. */
export interface SigningKeyTask extends SignerName {
  readonly kind: "signing-key";
  readonly path: string;
  readonly mode: number;
  readonly owner?: Owner;
}

/** A system user with a fixed id, as which a pod runs. */
export interface UserTask {
  readonly kind: "user";
  readonly name: string;
  readonly uid: number;
  readonly home?: string;
}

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
  /** Base names that are not installed, because a fileAsset has that path. */
  readonly except?: readonly string[];
  /** Another program may put its own build in place of a member, and that one stays. */
  readonly replaceable?: boolean;
}

/** One transaction. A plan has a second for the packages that kubelet does not wait for. */
export interface PackagesTask {
  readonly kind: "packages";
  readonly manager: "apt" | "dnf";
  readonly names: readonly string[];
  readonly keys?: readonly AptKey[];
  /** It follows another, whose update of the package lists serves it too. */
  readonly follows?: boolean;
}

/** A repository's signing key, in ASCII armour at an HTTPS URL. */
export interface AptKey {
  readonly url: string;
  readonly path: string;
}

/** Loads the settings under /etc/sysctl.d when a task in `triggers` has changed one. */
export interface SysctlTask {
  readonly kind: "sysctl";
}

export interface ModuleTask {
  readonly kind: "module";
  readonly name: string;
  /** The node works without it, so a failure is a warning. */
  readonly optional?: boolean;
}

/**
 * The state of a unit; its file is a FileTask. An absent field leaves that state alone, and false turns it off.
 * A running unit is restarted when a task in `triggers` has changed something. Jobs are queued and not awaited.
 */
export interface UnitTask {
  readonly kind: "unit";
  /** With its suffix. `name@*.service` stands for every instance of a template, and can only be turned off. */
  readonly name: string;
  readonly enabled?: boolean;
  readonly running?: boolean;
  /** For a unit that does its work and ends: it starts once a boot, and is not restarted for being inactive. */
  readonly oncePerBoot?: boolean;
  /** Its [Install] section may tie it to a unit that starts next, so it is enabled at once and not at the end. */
  readonly enableFirst?: boolean;
  /** It manages the network, so the task ends only once the unit has started and the network is back. */
  readonly carriesNetwork?: boolean;
  /** That systemd cannot start it is reported, and stops nothing else. */
  readonly optional?: boolean;
}

/** Runs, without a shell, when a task in `triggers` has changed something. */
export interface CommandTask {
  readonly kind: "command";
  readonly argv: readonly [string, ...string[]];
  /** A failure is a warning. */
  readonly optional?: boolean;
}

/** Keeps these names in kOps's block of a hosts file, and leaves the rest of the file as it is. */
export interface HostsTask {
  readonly kind: "hosts";
  readonly path: string;
  readonly records: Readonly<Record<string, readonly string[]>>;
}

/**
 * Formats the device if it is certainly blank, ties the mount unit to the file system's UUID, and waits until it is
 * mounted. The unit's file is a FileTask that this comes after.
 */
export interface VolumeTask {
  readonly kind: "volume";
  readonly device: string;
  readonly mountPoint: string;
  readonly unit: string;
  readonly filesystem: string;
  /** For mkfs, before the device. */
  readonly formatOptions: readonly string[];
  /** The config's other volumes, whose file systems this one must never take. */
  readonly others?: readonly Pick<VolumeTask, "device" | "mountPoint" | "unit">[];
}

/** Only fills the cache, so that an image downloads while containerd is still being set up. */
export interface DownloadTask {
  readonly kind: "download";
  readonly source: AssetSource;
}

/** Puts an image into containerd once a boot, from an archive or a registry. It waits until containerd answers. */
export type ImageTask = {
  readonly kind: "image";
  /** containerd's socket, where that is not the default. */
  readonly address?: string | undefined;
} & ({ readonly source: AssetSource } | { readonly reference: string });

/** Loads the images that `bake` stored, where a volume has hidden those in containerd's root. */
export interface BakedImagesTask {
  readonly kind: "baked-images";
  readonly socket: string;
  readonly containerdRoot: string;
  /** A hook may yet mount something there, so the root counts only once containerd is up. */
  readonly mayMove: boolean;
}

export interface WantedImage {
  readonly reference: string;
  /** The credential provider that kubelet would ask for its login. */
  readonly provider?: { readonly path: string; readonly region: string } | undefined;
}

/** Has containerd begin to pull what kubelet will soon ask for. Nothing waits for the pulls. */
export interface PrefetchTask {
  readonly kind: "prefetch";
  readonly socket: string;
  readonly images: readonly WantedImage[];
}

/** Ends a container of kube-system, for kubelet to start again, when a task in `triggers` has changed something. */
export interface PodRestartTask {
  readonly kind: "pod-restart";
  readonly container: string;
  /** How the name of its pod begins, where other pods may have a container of that name. */
  readonly pod?: string;
  /** For a pod of the control plane: an address on this machine that answers 200 once the pod is healthy. */
  readonly healthUrl?: string | undefined;
  /** The path of its manifest, for a static pod. */
  readonly manifest?: string | undefined;
  /** For etcd-manager: how to reach the member that it runs. */
  readonly etcd?: {
    readonly url: string;
    readonly managerPort?: number | undefined;
    readonly caFile: string;
    readonly certFile: string;
    readonly keyFile: string;
  };
  readonly address?: string | undefined;
}

/** Has EC2 give the primary interface an IPv6 prefix, unless it has one. */
export interface PrefixTask {
  readonly kind: "ipv6-prefix";
}

/** Does nothing. Many tasks can wait for many others through it, with one edge each. */
export interface MilestoneTask {
  readonly kind: "milestone";
}

export type Action =
  | FileTask
  | RemovalTask
  | DirectoryTask
  | SymlinkTask
  | CertificatesTask
  | CredentialTask
  | HomeKubeconfigTask
  | SigningKeyTask
  | UserTask
  | AssetTask
  | ArchiveTask
  | PackagesTask
  | SysctlTask
  | ModuleTask
  | UnitTask
  | CommandTask
  | HostsTask
  | VolumeTask
  | DownloadTask
  | ImageTask
  | BakedImagesTask
  | PrefetchTask
  | PodRestartTask
  | PrefixTask
  | MilestoneTask;

export interface TaskEdges {
  readonly id: TaskId;
  /** Tasks that must have finished before this one starts. */
  readonly after: readonly TaskId[];
  /** Those of `after` whose changes call for this task to act again. A pending reaction survives a crash. */
  readonly triggers?: readonly TaskId[];
}

export type Task = TaskEdges & Action;

/** The places that a task writes, which no other may. */
export function pathsOf(task: Task): string[] {
  if (task.kind === "archive") return task.required.map((name) => posix.join(task.directory, name));
  return "path" in task && task.kind !== "directory" && task.kind !== "removal" ? [task.path] : [];
}
