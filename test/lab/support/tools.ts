import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const LAB_DIR = resolve(process.env.LAB_DIR ?? "/var/cache/nodeboot-lab");

/** Where scripts/lab-tools.sh puts the programs from conda-forge. */
export const TOOLS = `${LAB_DIR}/env`;
/** The Debian root beneath every guest. Nothing may write to it. */
export const BASE_ROOT = `${LAB_DIR}/root`;
/** The same of Debian 12, without a kernel, and with dnf, rpmbuild and createrepo_c. */
export const DEBIAN_12 = `${LAB_DIR}/bookworm`;
/** `usr/bin/{containerd,containerd-shim-runc-v2,ctr,etcd}`, `usr/sbin/runc` and `usr/lib/cni`. */
export const UNPACKED = `${LAB_DIR}/unpacked`;
/** `usr/bin/{containerd,containerd-shim-runc-v2,ctr,docker-registry}`, with containerd 2. */
export const FORKY = `${LAB_DIR}/forky`;
/** An apt repository of what nodes also install up to kOps 1.34. */
export const MORE_DEBS = `${LAB_DIR}/debs`;
/** `promtool` and `prometheus-node-exporter`. */
export const PROMETHEUS = `${LAB_DIR}/prometheus/usr/bin`;
/** Debian's needrestart and the Perl modules that it needs, as a layer above the base root. */
export const NEEDRESTART = `${LAB_DIR}/needrestart`;
export const PROJECT = resolve(fileURLToPath(import.meta.url), "../../../..");

/** Runs a program outside the guests, and rejects unless it succeeds. */
export async function run(program: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26 })).stdout;
}
