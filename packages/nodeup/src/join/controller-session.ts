import { createAwsApi, type InstanceCredentials, type InstanceIdentity } from "@nodeboot/aws";
import { DaemonError } from "@nodeboot/daemon";
import { createDial } from "../controller/connection.ts";
import { Discovery } from "../controller/discovery.ts";
import { ask, type ControllerLink } from "../controller/exchange.ts";
import { locateByName } from "../controller/locate.ts";
import {
  certificateRequest,
  CONFIG_REQUEST,
  readCertificateReply,
  readConfigReply,
  type ServedConfig,
} from "../controller/protocol.ts";
import { InstanceSigner } from "../controller/signer.ts";
import type { Attempt } from "../executor/executor.ts";
import { type Credential, credentialFault } from "../pki/certificates.ts";
import type { KeyPool } from "../pki/keys.ts";
import type { CertificateRequest } from "../plan/task.ts";
import type { WorkerBoot } from "./config-files.ts";
import { holdsValidCredentials } from "./identity.ts";
import type { World } from "./world.ts";

/** The controller's 409, when this machine's credentials show that the Ready node is really this one. */
export const ALREADY_READY = "already-ready";

export type Credentials = Record<string, Credential>;

/** A denial and the time of the last call belong to the role, so they outlast a session and a run. */
const discoveries = new WeakMap<InstanceCredentials, Discovery>();

function discoveryFor(world: World, region: string): Discovery {
  const discovery =
    discoveries.get(world.credentials) ?? new Discovery({ ...world, ec2: createAwsApi({ ...world, region }).ec2 });
  discoveries.set(world.credentials, discovery);
  return discovery;
}

/** The two questions that a node has for kops-controller. */
export class ControllerSession {
  readonly signer: InstanceSigner;
  readonly link: ControllerLink;
  readonly #boot: WorkerBoot;
  readonly #whenReady: () => Promise<typeof ALREADY_READY | undefined>;

  constructor(boot: WorkerBoot, identity: InstanceIdentity, world: World) {
    const { servers, tlsServerName, CACertificates } = boot.ConfigServer;
    const { pace, clock, random } = world;
    this.#boot = boot;
    this.signer = new InstanceSigner({ ...world, region: identity.region });
    const config = { servers: servers.map((server) => new URL(server)), tlsServerName };
    const byName = locateByName(config, world.resolve);
    this.link = {
      locate: boot.ClusterName ? discoveryFor(world, identity.region).behind(byName, config, boot.ClusterName) : byName,
      dial: createDial(CACertificates, clock),
      signer: this.signer,
      pace,
      clock,
      random,
    };
    this.#whenReady = async () =>
      (await holdsValidCredentials(world.root, identity, CACertificates, this.signer.now()))
        ? ALREADY_READY
        : undefined;
  }

  fetchConfig(attempt: Attempt): Promise<ServedConfig | typeof ALREADY_READY> {
    const accept = (body: string): ServedConfig => readConfigReply(body, this.#boot.NodeupConfigHash);
    return ask<ServedConfig | typeof ALREADY_READY>(
      this.link,
      { body: CONFIG_REQUEST, accept, whenReady: this.#whenReady },
      attempt,
    );
  }

  async fetchCertificates(
    requests: readonly CertificateRequest[],
    nodeName: string,
    keys: KeyPool,
    attempt: Attempt,
  ): Promise<Credentials | typeof ALREADY_READY> {
    const wanted = await Promise.all(requests.map(async (request) => ({ ...request, ...(await keys.take()) })));
    const body = certificateRequest(
      Object.fromEntries(wanted.map(({ name, publicKey }) => [name, publicKey])),
      Object.fromEntries(wanted.map(({ signer, keypairId }) => [signer, keypairId])),
    );
    const accept = (reply: string): Credentials => {
      const issued = readCertificateReply(reply);
      const credentials: Credentials = {};
      for (const { name, caBundle, privateKey } of wanted) {
        const credential = { certificate: issued[name] ?? "", key: privateKey };
        const fault = issued[name]
          ? credentialFault(credential, { name, nodeName, caBundle, now: this.signer.now() })
          : "is missing";
        if (fault) {
          throw new DaemonError(
            "CERTIFICATE_INVALID",
            `the ${name} certificate from kops-controller ${fault}; it was not written`,
            {
              retryable: true,
              hint: "the control plane and this instance were launched from different versions of the cluster spec",
            },
          );
        }
        credentials[name] = credential;
      }
      return credentials;
    };
    return ask<Credentials | typeof ALREADY_READY>(this.link, { body, accept, whenReady: this.#whenReady }, attempt);
  }
}
