export interface Distribution {
  /** os-release's ID, such as `ubuntu`. */
  readonly id: string;
  /** Its VERSION_ID, such as `24.04`. Empty on a rolling release. */
  readonly version: string;
}

/** Whether this is distribution `id`, at release `since` or a later one. */
export function isRelease(distribution: Distribution, id: string, since: number): boolean {
  return distribution.id === id && Number.parseFloat(distribution.version) >= since;
}

export function isSupported(distribution: Distribution): boolean {
  const oldest = { ubuntu: 22.04, debian: 12, amzn: 2023, rhel: 9, rocky: 9, flatcar: 0 };
  return Object.entries(oldest).some(([id, since]) => isRelease(distribution, id, since));
}

export function usesApt({ id }: Distribution): boolean {
  return id === "debian" || id === "ubuntu";
}

export function isRhel9({ id, version }: Distribution): boolean {
  return id === "rhel" && Number.parseInt(version) === 9;
}

/** These kernels come without the modules that iptables rules need. */
export function needsNftables(distribution: Distribution): boolean {
  return isRelease(distribution, "rhel", 10) || isRelease(distribution, "rocky", 10);
}

/** Whether the image has networkd configure every interface that appears, and so those that a CNI attaches. */
export function claimsNewInterfaces({ id }: Distribution): boolean {
  return id === "amzn" || id === "debian";
}
