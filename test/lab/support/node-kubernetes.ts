import { generateKeyPairSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { ControlPlane } from "@nodeboot/sandbox";
import { Agent, request } from "undici";
import type { Lab } from "./lab.ts";
import { startProcess } from "./node-process.ts";
import { TOOLS, UNPACKED } from "./tools.ts";

export const isReady = ({ status }) =>
  status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");

/** The kube-apiserver on a control-plane instance's address, as its administrator sees it. */
export class Kubernetes {
  readonly #address: string;
  readonly #name: string;
  readonly #dispatcher: Agent;

  private constructor(address: string, name: string, dispatcher: Agent) {
    this.#address = address;
    this.#name = name;
    this.#dispatcher = dispatcher;
  }

  /** It trusts only a certificate of the cluster's CA for `api.internal`. */
  static async at(lab: Lab, address: string): Promise<Kubernetes> {
    const { ca, cluster } = lab.sandbox;
    const admin = await ca.issueWithKey({ commonName: "admin", organization: "system:masters", usage: "client" });
    const dispatcher = new Agent({ connect: { ca: ca.certificate, ...admin } });
    lab.t.teardown(() => dispatcher.destroy());
    return new Kubernetes(address, `api.internal.${cluster}`, dispatcher);
  }

  /** Runs real etcd and kube-apiserver outside the guests. */
  static async start(lab: Lab, { address }: ControlPlane, flags: string[] = []): Promise<Kubernetes> {
    const { ca, cluster, directory } = lab.sandbox;
    const save = (name: string, content: string | Buffer): string => {
      writeFileSync(`${directory}/${name}`, content);
      return `${directory}/${name}`;
    };
    const names = [`api.internal.${cluster}`, address];
    const serving = await ca.issueWithKey({ commonName: "kubernetes-master", usage: "server", names });
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const signingKey = save("service-account.key", privateKey.export({ type: "sec1", format: "pem" }));

    const etcd = `http://${address}:2379`;
    startProcess(lab, `${UNPACKED}/usr/bin/etcd`, [
      ...[`--data-dir=${directory}/etcd`, `--listen-client-urls=${etcd}`, `--advertise-client-urls=${etcd}`],
      `--listen-peer-urls=http://${address}:2380`,
    ]);
    const log = startProcess(lab, `${TOOLS}/bin/kube-apiserver`, [
      ...[`--etcd-servers=${etcd}`, `--bind-address=${address}`, `--advertise-address=${address}`, "--secure-port=443"],
      `--tls-cert-file=${save("api.crt", serving.cert)}`,
      `--tls-private-key-file=${save("api.key", serving.key)}`,
      `--client-ca-file=${save("ca.crt", ca.certificate)}`,
      ...["--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged"],
      // No controller manager runs, so there is no default service account for a pod.
      "--disable-admission-plugins=ServiceAccount",
      ...["--service-cluster-ip-range=100.64.0.0/13", `--service-account-issuer=https://${names[0]}`],
      ...[`--service-account-key-file=${signingKey}`, `--service-account-signing-key-file=${signingKey}`],
      ...flags,
    ]);

    const kubernetes = await Kubernetes.at(lab, address);
    await kubernetes
      .until("/api/v1/namespaces/default/services/kubernetes", () => true)
      .catch((cause) => {
        throw new Error(`kube-apiserver did not start:\n${readFileSync(log, "utf8").slice(-4000)}`, { cause });
      });
    return kubernetes;
  }

  async create(path: string, object: object): Promise<void> {
    await this.#callApi(path, "POST", object);
  }

  async patch(path: string, changes: object): Promise<void> {
    await this.#callApi(path, "PATCH", changes, "application/merge-patch+json");
  }

  read(path: string): Promise<string> {
    return this.#callApi(path, "GET");
  }

  /** Reads the object until it is there and meets the condition. */
  async until(path: string, condition: (object) => unknown, timeoutMs = 420_000) {
    for (const deadline = performance.now() + timeoutMs; ; await sleep(1000)) {
      const seen = await this.read(path).then(JSON.parse, (error) => error);
      if (!(seen instanceof Error) && condition(seen)) return seen;
      if (performance.now() > deadline)
        throw new Error(`${path} is still ${seen.message ?? JSON.stringify(seen.status)}`);
    }
  }

  /** Asks a kubelet as the API server would, trusting only a certificate for the node's name. */
  askKubelet(node: { id: string; address: string }, path: string): Promise<string> {
    return this.#call(`https://${node.address}:10250${path}`, { headers: { host: node.id } });
  }

  #callApi(path: string, method: string, object?: object, type = "application/json"): Promise<string> {
    const headers = { host: this.#name, "content-type": type };
    return this.#call(`https://${this.#address}${path}`, { method, headers, body: JSON.stringify(object) });
  }

  async #call(url: string, options: Parameters<typeof request>[1] = {}): Promise<string> {
    const { statusCode, body } = await request(url, { ...options, dispatcher: this.#dispatcher });
    const text = await body.text();
    if (statusCode >= 300) throw new Error(`answered with ${statusCode}: ${text}`);
    return text;
  }
}
