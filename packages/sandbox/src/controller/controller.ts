import https from "node:https";
import type { Cloud } from "../cloud/cloud.ts";
import type { Instance } from "../cloud/instance.ts";
import { claimedSession, type SignedRequest, verifySignature } from "../cloud/sigv4.ts";
import { type Exchange, HttpService, type Reply, type Request } from "../serving/http-service.ts";
import type { Call, Effect } from "../serving/service.ts";
import type { Authority } from "./authority.ts";
import { IssueError, parsePublicKey, profileOf, usualLifetimeMs } from "./certificates.ts";
import { type BootstrapRequest, decodeRequest } from "./request.ts";
import { stsRequestOf } from "./token.ts";

export const CONTROLLER_PORT = 3988;
export const INSTANCE_GROUP_TAG = "kops.k8s.io/instancegroup";

/** What all controllers of a cluster read: the state store and the API server. */
export interface ClusterState {
  readonly controllerName: string;
  /** The text of each instance group's nodeupconfig.yaml. */
  readonly configs: Map<string, string>;
  /** Such as `dockerconfig`. */
  readonly secrets: Map<string, string | Buffer>;
  readonly readyNodes: Set<string>;
  readonly nodeRoles: Set<string>;
  readonly certNames: Set<string>;
}

export interface ControllerCall extends Call {
  readonly kind: "config" | "certificates" | undefined;
  readonly request: BootstrapRequest | undefined;
  readonly token: string | undefined;
  /** Why the token was refused, which the real controller only logs. */
  reason?: string;
}

/** Stands in for kops-controller. A call's action is its path: `/bootstrap` or `/healthz`. */
export class Controller extends HttpService<ControllerCall> {
  /** By name. `kubernetes-ca` also signs the serving certificate, at each start. */
  readonly signers = new Map<string, Authority>();
  /** In the serving certificate, from the next start. */
  serverNames: string[];
  /** Replaces the usual 455 to 485 days. */
  certificateLifetimeMs: number | undefined;
  /** How far this controller, and STS as it sees it, are ahead of the cloud's time. */
  clockOffsetMs = 0;
  stsHost: string;
  /** Makes its ec2:DescribeInstances fail, as throttling does. */
  ec2Fails = false;
  apiServerDown = false;
  /** What the real one logs about a refused token or a failed Node lookup. */
  readonly log: string[] = [];
  readonly #cloud: Cloud;
  readonly #cluster: ClusterState;

  constructor(cloud: Cloud, cluster: ClusterState, authority: Authority) {
    super(cloud.clock);
    this.#cloud = cloud;
    this.#cluster = cluster;
    this.signers.set("kubernetes-ca", authority);
    this.serverNames = [cluster.controllerName];
    this.stsHost = `sts.${cloud.region}.${cloud.partition.dnsSuffix}`;
    this.port = CONTROLLER_PORT;
  }

  override get url(): string {
    return `https://${this.authority}`;
  }

  protected override now(): number {
    return this.#cloud.now() + this.clockOffsetMs;
  }

  protected override async createServer(): Promise<https.Server> {
    const request = { commonName: "kops-controller", usage: "server", names: this.serverNames } as const;
    return https.createServer(await this.#signer("kubernetes-ca").issueWithKey(request));
  }

  protected receive({ path, headers, body }: Request): Exchange<ControllerCall, Effect> {
    const sts = stsRequestOf(headers.authorization, body, this.stsHost);
    const decoded = decodeRequest(body.toString());
    const request = typeof decoded === "string" ? undefined : decoded;
    const call: ControllerCall = {
      at: this.clock.now(),
      action: path,
      instance: typeof sts === "string" ? undefined : claimedSession(this.#cloud, sts)?.instance.id,
      kind: request && (request.includeNodeConfig ? "config" : "certificates"),
      request,
      token: headers.authorization,
    };
    const answer = (): Reply | Promise<Reply> => {
      if (path === "/healthz") return { status: 200, body: "ok" };
      if (path !== "/bootstrap") return { status: 404, body: "404 page not found\n" };
      const node = typeof sts === "string" ? sts : this.#identify(sts);
      if (typeof node !== "string") return this.#bootstrap(node, decoded);
      call.reason = node;
      this.log.push(`failed to verify token: ${node}`, "bootstrap verify err: unable to verify token");
      return { status: 403, body: "failed to verify token" };
    };
    return { call, answer };
  }

  #identify(sts: SignedRequest): Instance | string {
    const caller = verifySignature(this.#cloud, sts, { service: "sts", region: this.#cloud.region, now: this.now() });
    if ("reason" in caller) return caller.message;
    const { role, instance } = caller;
    if (!this.#cluster.nodeRoles.has(role.name)) return `${role.name} is not an acceptable node role`;
    if (this.ec2Fails) return `describing instance for arn "${role.name}/${instance.id}"`;
    return instance.hidden || instance.state === "terminated" ? `missing instance id: ${instance.id}` : instance;
  }

  async #bootstrap(node: Instance, request: BootstrapRequest | string): Promise<Reply> {
    const refusal = (body: string): Reply => ({ status: 400, body });
    if (this.apiServerDown) {
      this.log.push(`bootstrap error querying for node "${node.id}": connection refused`);
      return { status: 500, body: "internal error" };
    }
    if (this.#cluster.readyNodes.has(node.id)) return { status: 409, body: "node already registered" };
    if (typeof request === "string") return refusal(`failed to decode: ${request}`);
    if (request.apiVersion !== "bootstrap.kops.k8s.io/v1alpha1") return refusal("unexpected APIVersion");

    const nodeConfig = request.includeNodeConfig ? this.#nodeConfig(node) : undefined;
    if (request.includeNodeConfig && !nodeConfig) return refusal("failed to build node config");

    let certs: Record<string, string> | undefined;
    for (const [name, pem] of Object.entries(request.certs)) {
      try {
        certs = { ...certs, [name]: await this.#issue(name, pem, node, request) };
      } catch (error) {
        if (error instanceof IssueError) return refusal(`failed to issue "${name}": ${error.message}`);
        throw error;
      }
    }
    const body = `${JSON.stringify({ Certs: certs, nodeConfig })}\n`;
    return { status: 200, headers: { "content-type": "application/json" }, body };
  }

  #nodeConfig({ tags }: Instance): object | undefined {
    const nodeupConfig = this.#cluster.configs.get(tags[INSTANCE_GROUP_TAG] ?? "");
    if (nodeupConfig === undefined) return undefined;
    const secrets = [...this.#cluster.secrets].map(([id, data]) => [id, Buffer.from(data).toString("base64")] as const);
    return { nodeupConfig, nodeSecrets: secrets.length > 0 ? Object.fromEntries(secrets) : undefined };
  }

  #issue(name: string, pem: string, node: Instance, { keypairIds }: BootstrapRequest): Promise<string> {
    const key = parsePublicKey(pem);
    if (!this.#cluster.certNames.has(name)) throw new IssueError("key name not enabled");
    const { signer, ...profile } = profileOf(name, node, this.#cloud.region);
    const [theirs, ours] = [keypairIds[signer] ?? "", this.signers.get(signer)?.keypairId ?? ""];
    if (Object.keys(keypairIds).length > 0 && theirs !== ours) {
      throw new IssueError(`request's keypair ID "${theirs}" for ${signer} didn't match server's "${ours}"`);
    }
    const lifetimeMs = this.certificateLifetimeMs ?? usualLifetimeMs(node.id);
    return this.#signer(signer).issue(key, { ...profile, now: this.now(), lifetimeMs });
  }

  #signer(name: string): Authority {
    const authority = this.signers.get(name);
    if (!authority) throw new IssueError(`issuing certificate: unknown CA "${name}"`);
    return authority;
  }
}
