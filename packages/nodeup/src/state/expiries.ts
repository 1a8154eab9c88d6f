import type { Log } from "@nodeboot/daemon";
import { expiryOf } from "../pki/certificates.ts";
import type { Root } from "../system/root.ts";
import { readKubeletCredential } from "./identity.ts";
import { loadNodeState } from "./node-state.ts";

/** When each of the node's certificates expires, by name. Of a node that kOps joined, only kubelet's is known. */
export async function certificateExpiries(root: Root, log: Log): Promise<Record<string, number>> {
  const inUse = await readKubeletCredential(root);
  const credentials = { ...(await loadNodeState(root, log))?.credentials, ...(inUse && { kubelet: inUse }) };
  const expiries: Record<string, number> = {};
  for (const [name, credential] of Object.entries(credentials)) {
    try {
      expiries[name] = expiryOf(credential);
    } catch {
      // One that cannot be read is as good as expired.
      expiries[name] = 0;
    }
  }
  return expiries;
}

export async function firstExpiry(root: Root, log: Log): Promise<number | undefined> {
  const times = Object.values(await certificateExpiries(root, log));
  return times.length > 0 ? Math.min(...times) : undefined;
}
