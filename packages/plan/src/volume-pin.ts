/** NVMe names can change places at a reboot, so this drop-in ties a mount unit to its file system's UUID. */
export function pinPath(unit: string): string {
  return `/etc/systemd/system/${unit}.d/50-nodeup-uuid.conf`;
}
