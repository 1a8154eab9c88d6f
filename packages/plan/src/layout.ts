import type { Distribution } from "./distribution.ts";

/** Where things go on a distribution. */
export interface Layout {
  /** /usr is read-only and there is no package manager. The image brings containerd, logrotate and time keeping. */
  readonly immutable: boolean;
  readonly units: string;
  /** Holds kubelet and its credential provider. */
  readonly kubeletBinaries: string;
  /** Holds crictl, nerdctl and kubectl. */
  readonly tools: string;
  readonly volumePlugins: string;
  /** The host's CA certificates, for kube-proxy. */
  readonly caCertificates: string;
}

export const USUAL_LAYOUT: Layout = {
  immutable: false,
  units: "/usr/lib/systemd/system",
  kubeletBinaries: "/usr/local/bin",
  tools: "/usr/local/bin",
  volumePlugins: "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/",
  caCertificates: "/usr/share/ca-certificates",
};

const FLATCAR: Layout = {
  ...USUAL_LAYOUT,
  immutable: true,
  units: "/etc/systemd/system",
  kubeletBinaries: "/opt/kubernetes/bin",
  tools: "/opt/kops/bin",
  volumePlugins: "/var/lib/kubelet/volumeplugins/",
};

export function layoutOf({ id }: Distribution): Layout {
  return id === "flatcar" ? FLATCAR : USUAL_LAYOUT;
}

/** Flatcar's /usr/share/oem is a link to a partition of its own. */
export function isReadOnly(distribution: Distribution, path: string): boolean {
  return layoutOf(distribution).immutable && /^\/(usr(?!\/share\/oem(\/|$))|s?bin|lib(64)?)(\/|$)/.test(path);
}
