import { stringify } from "yaml";
import type { Root } from "../host/root.ts";
import type { Credential } from "./certificates.ts";

export const KUBELET_KUBECONFIG = "/var/lib/kubelet/kubeconfig";

export function renderKubeconfig(user: string, credential: Credential, server: string, caBundle: string): string {
  const base64 = (pem: string): string => Buffer.from(pem).toString("base64");
  const context = "service-account-context";
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "local", cluster: { server, "certificate-authority-data": base64(caBundle) } }],
    users: [
      {
        name: user,
        user: { "client-certificate-data": base64(credential.certificate), "client-key-data": base64(credential.key) },
      },
    ],
    contexts: [{ name: context, context: { cluster: "local", user } }],
    "current-context": context,
  };
  return stringify(config, { version: "1.1", lineWidth: 0 });
}

/** What kubelet logs in with now, whether this nodeup or kOps's wrote it. */
export async function readKubeletCredential(root: Root): Promise<Credential | undefined> {
  const text = (await root.readText(KUBELET_KUBECONFIG)) ?? "";
  const [certificate, key] = ["certificate", "key"].map((part) => {
    const encoded = new RegExp(`client-${part}-data"?: *["']?([\\w+/=]+)`).exec(text)?.[1];
    return encoded && Buffer.from(encoded, "base64").toString();
  });
  return certificate && key ? { certificate, key } : undefined;
}
