import type { Cloud, Session } from "../cloud/cloud.ts";
import type { Operation, Xml } from "./protocol.ts";

export class Sts {
  readonly #cloud: Cloud;

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  recognise(params: Operation["params"]): Operation | undefined {
    if (params.Action !== "GetCallerIdentity") return undefined;
    const run = (caller: Session): Xml => ({
      GetCallerIdentityResult: { Arn: this.#cloud.arnOf(caller), Account: this.#cloud.accountId },
    });
    return { action: params.Action, params, run };
  }
}
