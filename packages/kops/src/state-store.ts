import * as z from "zod/mini";
import type { BootConfig } from "./config/boot-config.ts";
import { decode } from "./config/decode.ts";
import type { NodeupConfig } from "./config/nodeup-config.ts";

export type Role = "Node" | "APIServer" | "ControlPlane";

const ROLE_FOLDERS: Record<Role, string> = { Node: "node", APIServer: "apiserver", ControlPlane: "control-plane" };
/** Clusters from before kOps 1.22 keep these keysets under their old names. */
const OLD_KEYSET_NAMES: Partial<Record<string, string>> = { "kubernetes-ca": "ca", "service-account": "master" };

/** Secrets that are bearer tokens of the API server, where a cluster still has them. */
export const TOKEN_SECRETS = [
  "admin",
  "kube",
  "kube-proxy",
  "kubelet",
  "system:controller_manager",
  "system:dns",
  "system:logging",
  "system:monitoring",
  "system:scheduler",
] as const;

export interface Keypair {
  /** Both in PEM. */
  readonly certificate: string;
  readonly key: string;
}

export function roleOf({ InstanceGroupRole }: Pick<BootConfig, "InstanceGroupRole">): Role | undefined {
  const name = InstanceGroupRole.toLowerCase().replace("master", "controlplane");
  return (Object.keys(ROLE_FOLDERS) as Role[]).find((role) => role.toLowerCase() === name);
}

export function inStore(base: string, path: string): string {
  return `${base.replace(/\/+$/, "")}/${path}`;
}

/** The folder of an instance group's config, within its cluster's. */
export function groupFolder(group: string, role: Role): string {
  return `igconfig/${ROLE_FOLDERS[role]}/${group}`;
}

export function configUrl({ ConfigBase = "", InstanceGroupName = "" }: BootConfig, role: Role): string {
  return inStore(ConfigBase, `${groupFolder(InstanceGroupName, role)}/nodeupconfig.yaml`);
}

/** Where each manifest is, by the name that the config has for it. */
export function manifestUrls(
  config: NodeupConfig,
  { ConfigBase = "" }: Pick<BootConfig, "ConfigBase">,
): Record<string, string> {
  const urls = [...(config.etcdManifests ?? []), ...(config.channelsManifest ? [config.channelsManifest] : [])];
  const paths = (config.staticManifests ?? []).flatMap(({ path }) => path ?? []);
  return Object.fromEntries([
    ...urls.map((url) => [url, url] as const),
    ...paths.map((path) => [path, inStore(ConfigBase, path)] as const),
  ]);
}

/** The places of a keyset, of which the first that exists counts. */
export function keysetUrls(keypairs: string, name: string): string[] {
  return [name, ...[OLD_KEYSET_NAMES[name] ?? []].flat()].map((stored) =>
    inStore(keypairs, `private/${stored}/keyset.yaml`),
  );
}

/** The keypair with this id, which during a rotation is not the primary one. Undefined when there is none. */
export function keypairIn(keyset: string, id: string): Keypair | undefined {
  const text = z.optional(z.string());
  const keys = z.array(z.object({ id: text, publicMaterial: text, privateMaterial: text }));
  const parsed = decode(z.object({ spec: z.object({ keys }) }), keyset);
  const { publicMaterial, privateMaterial } = (parsed.ok && parsed.value.spec.keys.find((key) => key.id === id)) || {};
  const pem = (base64: string): string => Buffer.from(base64, "base64").toString();
  return publicMaterial && privateMaterial
    ? { certificate: pem(publicMaterial), key: pem(privateMaterial) }
    : undefined;
}
