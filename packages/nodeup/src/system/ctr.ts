import type { Argv } from "./exec.ts";

/** containerd's client, in the namespace that kubelet uses. `address` is its socket, where that is not the default. */
export function ctr(address: string | undefined, ...args: string[]): Argv {
  return ["ctr", ...(address ? ["--address", address] : []), "--namespace", "k8s.io", ...args];
}
