import { Authority } from "../controller/authority.ts";
import { toYaml } from "../cluster/node-config.ts";

/** A keyset in the middle of a rotation, so that only a reader who goes by the id gets the right keypair. */
export interface Keyset {
  readonly distrusted: Authority;
  /** The one that the configs name. */
  readonly named: Authority;
  /** The primary one. */
  readonly newer: Authority;
}

export const API_SERVER_KEYSETS = [
  "apiserver-aggregator-ca",
  "etcd-clients-ca",
  "kubernetes-ca",
  "service-account",
] as const;
export const KEYSETS = [
  ...API_SERVER_KEYSETS,
  "etcd-manager-ca-events",
  "etcd-manager-ca-main",
  "etcd-peers-ca-events",
  "etcd-peers-ca-main",
] as const;

export type Keysets = Readonly<Record<(typeof KEYSETS)[number], Keyset>>;

export async function createKeysets(ca: Authority): Promise<Keysets> {
  const entries = KEYSETS.map(async (name) => {
    const [distrusted, named, newer] = await Promise.all([
      Authority.create(name, "ec"),
      name === ca.name ? ca : Authority.create(name, name === "service-account" ? "rsa" : "ec"),
      Authority.create(name, "ec"),
    ]);
    return [name, { distrusted, named, newer }] as const;
  });
  return Object.fromEntries(await Promise.all(entries)) as Keysets;
}

export function keysetYaml(name: string, { distrusted, named, newer }: Keyset): string {
  const entry = ({ keypairId, key, certificate }: Authority): object => ({
    id: keypairId,
    privateMaterial: btoa(key),
    publicMaterial: btoa(certificate),
  });
  const keys = [{ distrustTimestamp: "2024-03-01T00:00:00Z", ...entry(distrusted) }, entry(named), entry(newer)];
  const spec = { keys, primaryId: newer.keypairId, type: "Keypair" };
  return toYaml({ apiVersion: "kops.k8s.io/v1alpha2", kind: "Keyset", metadata: { name }, spec });
}
