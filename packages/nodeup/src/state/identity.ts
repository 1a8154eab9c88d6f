import { X509Certificate } from "node:crypto";
import { rm } from "node:fs/promises";
import type { InstanceIdentity } from "@nodeboot/aws";
import { KUBELET_KUBECONFIG } from "@nodeboot/plan/paths.ts";
import { commonName, type Credential, credentialFault } from "../pki/certificates.ts";
import type { Root } from "../system/root.ts";
import type { Services } from "../system/services.ts";
import { Systemd } from "../system/systemd.ts";
import { discardNodeState, type NodeState } from "./node-state.ts";

/** What kubelet logs in with now, whether this nodeup or kOps's wrote it. */
export async function readKubeletCredential(root: Root): Promise<Credential | undefined> {
  return credentialIn((await root.readText(KUBELET_KUBECONFIG)) ?? "");
}

export function credentialIn(kubeconfig: string): Credential | undefined {
  const [certificate, key] = ["certificate", "key"].map((part) => {
    const encoded = new RegExp(`client-${part}-data"?: *["']?([\\w+/=]+)`).exec(kubeconfig)?.[1];
    return encoded && Buffer.from(encoded, "base64").toString();
  });
  return certificate && key ? { certificate, key } : undefined;
}

export function nodeNameIn({ certificate }: Credential): string {
  try {
    return commonName(new X509Certificate(certificate))?.replace(/^system:node:/, "") ?? "";
  } catch {
    return "";
  }
}

/** A node is named after the instance's id or after its address, with or without a domain. */
function namesThisInstance(nodeName: string, { instanceId, privateIp }: InstanceIdentity): boolean {
  return [instanceId, `ip-${privateIp?.replaceAll(".", "-")}`].includes(nodeName.replace(/\..*/, ""));
}

/** Whether kubelet can log in as this instance with what is on disk, whichever nodeup put it there. */
export async function holdsValidCredentials(
  root: Root,
  identity: InstanceIdentity,
  caBundle: string,
  now: number,
): Promise<boolean> {
  const credential = await readKubeletCredential(root);
  if (!credential) return false;
  const nodeName = nodeNameIn(credential);
  return (
    namesThisInstance(nodeName, identity) &&
    !credentialFault(credential, { commonName: `system:node:${nodeName}`, caBundle }, now)
  );
}

/** The other instance from which this disk was copied, if it was. */
export async function previousOwner(
  root: Root,
  state: NodeState | undefined,
  identity: InstanceIdentity,
): Promise<string | undefined> {
  if (state) return state.instanceId === identity.instanceId ? undefined : state.instanceId;
  const credential = await readKubeletCredential(root);
  const nodeName = credential && nodeNameIn(credential);
  // A name of any other form says nothing about whose it is.
  return nodeName && /^(i-[\da-f]+|ip(-\d+){4})(\.|$)/.test(nodeName) && !namesThisInstance(nodeName, identity)
    ? nodeName
    : undefined;
}

/** Stops a kubelet that would pose as the other instance, and takes away its means to do so after a reboot. */
export async function discardIdentity(
  owner: string,
  { root, exec, log }: Services,
  signal: AbortSignal,
): Promise<void> {
  log.warn({
    code: "FOREIGN_IDENTITY",
    message: `this disk holds the identity of ${owner}; stopping kubelet and discarding it`,
    hint: "bake images from an instance that has never joined",
  });
  const systemd = exec && new Systemd(exec);
  if (systemd && (await systemd.show("kubelet.service", signal)).LoadState !== "not-found") {
    await systemd.run(["stop", "kubelet.service"], signal);
  }
  await rm(await root.locateEntry(KUBELET_KUBECONFIG), { force: true });
  await discardNodeState(root);
}
