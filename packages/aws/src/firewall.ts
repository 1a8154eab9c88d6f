import { Ranges } from "./cidr.ts";
import { all, type Answer, answer, any, isUnknown, symbol } from "./unknown.ts";

export interface Subnet {
  /** Its IPv4 range, if it has one. */
  readonly cidr: string;
  readonly ipv6Only: Answer;
}

export interface FirewallRule {
  readonly securityGroup: string;
  readonly direction: "in" | "out";
  readonly protocol: string;
  readonly fromPort: string | undefined;
  readonly toPort: string | undefined;
  readonly peer: { readonly securityGroup: string } | { readonly cidr: string };
}

/** Instances that have the same security groups. */
export interface Group {
  readonly securityGroups: readonly { readonly text: string | undefined }[];
  readonly subnets: readonly Subnet[];
}

export interface Rules {
  /** The ids of security groups whose every rule is in `firewall`. */
  readonly securityGroups: readonly string[];
  readonly firewall: readonly FirewallRule[];
  /** They come from EC2, which lists the default egress rule like any other. A template leaves that rule out. */
  readonly areLive?: boolean;
}

export interface Traffic {
  /** An IP protocol's number. */
  readonly protocol: string;
  readonly port?: number;
}

export const [TCP, UDP, IP_IN_IP] = ["6", "17", "4"];
const PROTOCOLS = new Map([
  ["tcp", TCP],
  ["udp", UDP],
  ["all", "-1"],
]);
const SOMEWHERE: Subnet = { cidr: symbol("a subnet"), ipv6Only: "maybe" };

/** The peers that some rules let one kind of traffic through for. */
interface Opening {
  readonly groups: Map<string, Answer>;
  readonly hasUnresolvedGroup: boolean;
  readonly ranges: readonly { readonly cidr: string; readonly carries: Answer }[];
  /** What `ranges` say of each subnet that has been asked about. */
  readonly subnets: Map<string, Answer>;
}

/** In place of a security group's id, for the rules whose own security group is not resolved. */
const STRAY = "";

/** Answers whether security groups let traffic through. Routes and network ACLs are not looked at. */
export class Firewall {
  readonly #areLive: boolean;
  readonly #complete: ReadonlySet<string>;
  /** By direction and security group. */
  readonly #rules = new Map<string, FirewallRule[]>();
  readonly #openings = new Map<string, Opening>();
  readonly #ranges = new Ranges();

  constructor({ securityGroups, firewall, areLive = false }: Rules) {
    this.#areLive = areLive;
    this.#complete = new Set(securityGroups);
    for (const rule of firewall) {
      for (const id of [rule.securityGroup, ...(this.#isUnresolved(rule.securityGroup) ? [STRAY] : [])]) {
        const key = `${rule.direction} ${id}`;
        if (!this.#rules.get(key)?.push(rule)) this.#rules.set(key, [rule]);
      }
    }
  }

  passes(from: Group, to: Group, traffic: Traffic): Record<FirewallRule["direction"], Answer> {
    return { out: this.#allows(from, "out", to, traffic), in: this.#allows(to, "in", from, traffic) };
  }

  #isUnresolved(id: string): boolean {
    return isUnknown(id) && !this.#complete.has(id);
  }

  #allows(group: Group, direction: FirewallRule["direction"], peer: Group, traffic: Traffic): Answer {
    const [ids, peerIds] = [idsOf(group), idsOf(peer)];
    const hasDefaultEgress = (id: string): boolean => this.#complete.has(id) && !this.#rules.has(`out ${id}`);
    if (direction === "out" && !this.#areLive && ids.some(hasDefaultEgress)) return "yes";
    const unseen = ids.length === 0 || ids.some((id) => !this.#complete.has(id));
    return all(
      (peer.subnets.length > 0 ? peer.subnets : [SOMEWHERE]).map((subnet) => {
        const fits = (id: string): Answer => {
          const opening = this.#openingOf(`${direction} ${id}`, traffic);
          return any([this.#namesGroup(opening, peerIds), this.#namesSubnet(opening, subnet)]);
        };
        return any([...ids.map(fits), unseen || fits(STRAY) !== "no" ? "maybe" : "no"]);
      }),
    );
  }

  #openingOf(owner: string, traffic: Traffic): Opening {
    const key = `${owner} ${traffic.protocol} ${traffic.port}`;
    const known = this.#openings.get(key);
    if (known) return known;
    const [groups, ranges] = [new Map<string, Answer>(), [] as Opening["ranges"][number][]];
    for (const rule of this.#rules.get(owner) ?? []) {
      const [{ peer }, carried] = [rule, carries(rule, traffic)];
      if (carried === "no") continue;
      if ("cidr" in peer) ranges.push({ cidr: peer.cidr, carries: carried });
      else groups.set(peer.securityGroup, any([carried, groups.get(peer.securityGroup) ?? "no"]));
    }
    const hasUnresolvedGroup = [...groups.keys()].some((id) => this.#isUnresolved(id));
    const opening = { groups, hasUnresolvedGroup, ranges, subnets: new Map<string, Answer>() };
    this.#openings.set(key, opening);
    return opening;
  }

  #namesGroup({ groups, hasUnresolvedGroup }: Opening, ids: readonly string[]): Answer {
    const isInDoubt = hasUnresolvedGroup || ids.length === 0 || ids.some((id) => this.#isUnresolved(id));
    return any([...ids.map((id) => groups.get(id) ?? "no"), groups.size > 0 && isInDoubt ? "maybe" : "no"]);
  }

  #namesSubnet({ ranges, subnets }: Opening, { cidr: own, ipv6Only }: Subnet): Answer {
    const covers = (cidr: string): Answer => {
      // Nodes that have IPv4 talk over it.
      if (cidr === "0.0.0.0/0") return answer(ipv6Only !== "yes");
      return cidr === "::/0" ? ipv6Only : this.#ranges.covers(cidr, own);
    };
    const key = `${own} ${ipv6Only}`;
    const named = subnets.get(key) ?? any(ranges.map(({ cidr, carries }) => all([carries, covers(cidr)])));
    subnets.set(key, named);
    return named;
  }
}

function idsOf({ securityGroups }: Group): string[] {
  return securityGroups.flatMap(({ text }) => text ?? []);
}

export function carries(
  { protocol, fromPort = "", toPort = "" }: Pick<FirewallRule, "protocol" | "fromPort" | "toPort">,
  traffic: Traffic,
): Answer {
  const number = PROTOCOLS.get(protocol.toLowerCase()) ?? protocol;
  if (number === "-1") return "yes";
  if (isUnknown(protocol)) return "maybe";
  if (number !== traffic.protocol || traffic.port === undefined) return answer(number === traffic.protocol);
  if (isUnknown(fromPort + toPort)) return "maybe";
  return answer(Number(fromPort) <= traffic.port && traffic.port <= Number(toPort));
}
