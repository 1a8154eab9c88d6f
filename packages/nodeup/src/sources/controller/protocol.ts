import { DaemonError, parseJson } from "@nodeboot/daemon";
import { configHash } from "@nodeboot/kops";
import type { Documents } from "../../state/node-state.ts";

const API_VERSION = "bootstrap.kops.k8s.io/v1alpha1";

export const CONFIG_REQUEST = JSON.stringify({
  apiVersion: API_VERSION,
  certs: null,
  keypairIDs: null,
  includeNodeConfig: true,
});

export function bootstrapRequest(certs: Record<string, string>, keypairIDs: Record<string, string>): string {
  return JSON.stringify({ apiVersion: API_VERSION, certs, keypairIDs, includeNodeConfig: false });
}

export function readConfigReply(body: string, expectedHash: string): Documents {
  const nodeConfig = field(parseJson(body), "nodeConfig");
  const text = field(nodeConfig, "nodeupConfig");
  if (typeof text !== "string") throw badReply("holds no nodeConfig.nodeupConfig");
  if (configHash(text) !== expectedHash) {
    const message = `nodeup config hash mismatch: the controller serves ${configHash(text)}, user data expects ${expectedHash}; nothing was changed`;
    throw new DaemonError("CONFIG_HASH_MISMATCH", message, {
      hint: "this instance's launch template is out of step with the state store; finish `kops update cluster`, or replace the instance",
    });
  }
  return { text, secrets: textMap(field(nodeConfig, "nodeSecrets") ?? {}, "nodeSecrets") };
}

export function readCertificateReply(body: string): Record<string, string> {
  return textMap(field(parseJson(body), "Certs"), "Certs");
}

/** Matches without regard to case, as Go does. */
function field(object: unknown, name: string): unknown {
  return Object.entries(object ?? {}).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}

function textMap(value: unknown, name: string): Record<string, string> {
  if (value && typeof value === "object" && Object.values(value).every((item) => typeof item === "string")) {
    return value as Record<string, string>;
  }
  throw badReply(`holds no valid ${name}`);
}

function badReply(fault: string): DaemonError {
  return new DaemonError("CONTROLLER_BAD_REPLY", `kops-controller's reply ${fault}`, {
    hint: "check that the control plane runs a supported kOps version",
  });
}
