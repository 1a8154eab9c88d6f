/** containerd's client, in the namespace that kubelet uses. `address` is its socket, where that is not the default. */
export function ctr(address: string | undefined, ...args: string[]): readonly [string, ...string[]] {
  return ["ctr", ...(address ? ["--address", address] : []), "--namespace", "k8s.io", ...args];
}
