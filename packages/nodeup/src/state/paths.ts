/** Kept across reboots. */
export const STATE_DIRECTORY = "/var/lib/nodeup";
/** Gone at each boot, and writable when the disk is full. */
export const RUN_DIRECTORY = "/run/nodeup";
export const CACHE_DIRECTORY = "/var/cache/nodeup";
