import dgram from "node:dgram";
import { once } from "node:events";
import packet, { type Answer } from "dns-packet";
import { isWithin, storedName } from "./aws/record-set.ts";
import type { Route53 } from "./aws/route53.ts";
import type { Zone } from "./aws/zone.ts";
import type { Cloud } from "./cloud/cloud.ts";
import { type Call, Service } from "./serving/service.ts";

export interface DnsCall extends Call {
  readonly type: string;
}

interface Resolution {
  readonly code: string;
  readonly answers: Answer[];
}

const RESPONSE_CODES = ["NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED"];
const LONGEST_CHAIN = 8;

function decode(message: Buffer): packet.Packet | undefined {
  try {
    return packet.decode(message);
  } catch {
    return undefined;
  }
}

/**
 * The VPC's resolver, without a cache. A call's action is the name asked for, without the final dot.
 * A fault's `code` is a response code such as SERVFAIL; `hang` drops the query.
 */
export class DnsServer extends Service<DnsCall> {
  readonly #cloud: Cloud;
  readonly #route53: Route53;
  readonly #socket = dgram.createSocket("udp4");

  constructor(cloud: Cloud, route53: Route53) {
    super(cloud.clock);
    this.#cloud = cloud;
    this.#route53 = route53;
    this.#socket.on("message", (message, sender) => void this.#serve(message, sender));
  }

  /** `host:port`. */
  get address(): string {
    const { address, port } = this.#socket.address();
    return `${address}:${port}`;
  }

  async start(host: string, port: number): Promise<void> {
    await once(this.#socket.bind(port, host), "listening");
  }

  async stop(): Promise<void> {
    this.abandonDelayedCalls();
    await once(this.#socket.close(), "close");
  }

  async #serve(message: Buffer, sender: dgram.RemoteInfo): Promise<void> {
    const query = decode(message);
    const question = query?.questions?.[0];
    if (!question) return;
    const call: DnsCall = { at: this.clock.now(), action: question.name.toLowerCase(), type: question.type };
    const fault = await this.admit(call);
    if (fault?.hang || fault?.reset || fault?.dropReply) return;
    const { code, answers } = fault?.code
      ? { code: fault.code, answers: [] }
      : this.#resolve(question.name, call.type, 0);
    call.code = code === "NOERROR" && answers.length === 0 ? "NODATA" : code;
    call.status = Math.max(0, RESPONSE_CODES.indexOf(code));
    const flags = packet.RECURSION_DESIRED | packet.RECURSION_AVAILABLE | call.status;
    const reply = packet.encode({ type: "response", id: query.id, flags, questions: [question], answers });
    this.#socket.send(reply, sender.port, sender.address);
  }

  /** A private zone of this VPC hides every public one, and the most specific zone answers. */
  #zoneOf(name: string): Zone | undefined {
    return [...this.#route53.zones.values()]
      .filter((zone) => isWithin(name, zone.name) && (!zone.private || zone.vpcIds.includes(this.#cloud.vpcId)))
      .sort((a, b) => Number(b.private) - Number(a.private) || b.name.length - a.name.length)[0];
  }

  #resolve(name: string, type: string, depth: number): Resolution {
    if (depth > LONGEST_CHAIN) return { code: "SERVFAIL", answers: [] };
    const stored = storedName(name);
    const zone = this.#zoneOf(stored);
    const sets = zone?.setsAt(stored) ?? [];
    const set = sets.find((one) => one.type === type || one.type === "CNAME");
    if (!set) {
      const exists = sets.length > 0 || zone?.sets.some((one) => isWithin(one.name, stored));
      return { code: exists ? "NOERROR" : "NXDOMAIN", answers: [] };
    }
    if (set.alias) {
      const { answers } = this.#resolve(set.alias, type, depth + 1);
      return { code: "NOERROR", answers: answers.map((answer) => ({ ...answer, name })) };
    }
    const { ttl, values } = set;
    if (set.type === "CNAME") {
      const [data = ""] = values;
      const { code, answers } = this.#resolve(data, type, depth + 1);
      return { code, answers: [{ type: "CNAME", name, ttl, data }, ...answers] };
    }
    const answers = type === "A" || type === "AAAA" ? values.map((data): Answer => ({ type, name, ttl, data })) : [];
    return { code: "NOERROR", answers };
  }
}
