import { stringify } from "yaml";
import type { Credential } from "./certificates.ts";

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
