import https from "node:https";
import type { Authority } from "../controller/authority.ts";
import type { Sandbox } from "../sandbox.ts";
import { type Exchange, HttpService, type Reply, type Request } from "../serving/http-service.ts";
import type { Call, Effect } from "../serving/service.ts";

/** Stands in for an etcd member, as far as `/health`. A call's action is its path. */
export class Etcd extends HttpService {
  /** Why it is not healthy, such as `RAFT NO LEADER`. */
  reason = "";
  readonly #ca: Authority;
  readonly #names: readonly string[];

  constructor(sandbox: Sandbox, ca: Authority, names: readonly string[]) {
    super(sandbox.cloud.clock);
    this.#ca = ca;
    this.#names = names;
  }

  protected override async createServer(): Promise<https.Server> {
    const serving = await this.#ca.issueWithKey({ commonName: "etcd", usage: "server", names: this.#names });
    return https.createServer({ ...serving, ca: this.#ca.certificate, requestCert: true });
  }

  protected receive({ path }: Request): Exchange<Call, Effect> {
    const answer = (): Reply => {
      if (path !== "/health") return { status: 404, body: "404 page not found\n" };
      const { reason } = this;
      return { status: reason ? 503 : 200, body: JSON.stringify({ health: String(!reason), reason }) };
    };
    return { call: { at: this.clock.now(), action: path, instance: undefined }, answer };
  }
}
