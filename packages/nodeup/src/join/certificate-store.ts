import { DaemonError } from "@nodeboot/daemon";
import type { Attempt } from "../executor/executor.ts";
import type { Outcome } from "../host/handlers/handler.ts";
import type { Root } from "../host/root.ts";
import { credentialFault } from "../pki/certificates.ts";
import type { KeyPool } from "../pki/keys.ts";
import { renderKubeconfig } from "../pki/kubeconfig.ts";
import type { CertificateRequest, CredentialTask, FileTask } from "../plan/task.ts";
import { type NodeState, saveNodeState } from "../state/node-state.ts";
import { ALREADY_READY, type ControllerSession } from "./controller-session.ts";

export interface StoreInputs {
  readonly root: Root;
  readonly controller: ControllerSession;
  readonly keys: KeyPool;
  readonly nodeName: string;
  readonly requests: readonly CertificateRequest[];
}

/** The node's certificates: saved ones while they hold, and otherwise new ones, saved before any is used. */
export class CertificateStore {
  readonly #inputs: StoreInputs;
  #state: NodeState;

  constructor(inputs: StoreInputs, state: NodeState) {
    this.#inputs = inputs;
    this.#state = state;
  }

  get valid(): boolean {
    const { requests, nodeName, controller } = this.#inputs;
    return requests.every(({ name, caBundle }) => {
      const credential = this.#state.credentials[name];
      return credential && !credentialFault(credential, { name, nodeName, caBundle, now: controller.signer.now() });
    });
  }

  async obtain(attempt: Attempt): Promise<Outcome> {
    if (this.valid) return "unchanged";
    if (await this.replace(attempt)) return "changed";
    throw new DaemonError("NODE_ADOPTED", "the node is Ready with the certificates that it has", { retryable: false });
  }

  /** False when the controller refuses because this node is Ready. */
  async replace(attempt: Attempt): Promise<boolean> {
    const { root, controller, keys, nodeName, requests } = this.#inputs;
    const credentials = await controller.fetchCertificates(requests, nodeName, keys, attempt);
    if (credentials === ALREADY_READY) return false;
    await saveNodeState(root, { ...this.#state, credentials });
    this.#state = { ...this.#state, credentials };
    return true;
  }

  /** The file that a credential task stands for; undefined until there are certificates. */
  fileFor(task: CredentialTask): FileTask | undefined {
    const credential = this.#state.credentials[task.name];
    const request = this.#inputs.requests.find(({ name }) => name === task.name);
    if (!credential || !request) return undefined;
    const content =
      task.form === "kubeconfig"
        ? renderKubeconfig(task.name, credential, task.server, request.caBundle)
        : credential[task.form];
    return { kind: "file", path: task.path, mode: task.mode, content, secret: true };
  }
}
