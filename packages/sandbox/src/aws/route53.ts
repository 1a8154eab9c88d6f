import type { Cloud } from "../cloud/cloud.ts";
import type { Request } from "../serving/http-service.ts";
import { AwsError, type Operation, type Xml } from "./protocol.ts";
import { keyOf, storedName } from "./record-set.ts";
import { invalidInput, parseChanges, setElement, zoneElement } from "./route53-xml.ts";
import { route53Id, Zone, type ZoneOptions } from "./zone.ts";

type Params = Operation["params"];

function pageSize({ maxitems }: Params, most: number): number {
  if (maxitems !== undefined && !/^[1-9]\d*$/.test(maxitems)) throw invalidInput("maxitems must be a positive number");
  return Math.min(Number(maxitems ?? most), most);
}

export class Route53 {
  /** By id. Delete one to make it vanish. */
  readonly zones = new Map<string, Zone>();
  zonesPerPage = 100;
  setsPerPage = 300;
  /** How long a change stays PENDING. */
  pendingMs = 200;
  /** Refuses a write with PriorRequestNotComplete while the zone's last change is PENDING. */
  oneChangeAtATime = false;
  /** Sends InvalidChangeBatch as its own document, which the JavaScript SDK reports as `Unknown`. */
  bareBatchErrors = false;
  readonly #cloud: Cloud;
  readonly #changes = new Map<string, { readonly zone: Zone; readonly at: number }>();

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  addZone(options: ZoneOptions): Zone {
    const zone = new Zone(this.#cloud.clock, { vpcIds: [this.#cloud.vpcId], ...options });
    this.zones.set(zone.id, zone);
    return zone;
  }

  recognise({ method, path, query, body }: Request): Operation | undefined {
    const params = Object.fromEntries(query);
    const [, kind, id, rest = ""] = /^\/2013-04-01\/(\w+)(?:\/([^/]+)(\/rrset)?)?\/?$/.exec(path) ?? [];
    const resource = `arn:${this.#cloud.partition.name}:route53:::${kind}/${id}`;
    const route = `${method} ${kind}${rest}`;
    if (id === undefined) {
      if (route !== "GET hostedzone") return undefined;
      return { action: "ListHostedZones", params, run: () => this.#listZones(params) };
    }
    const onZone = { params, resource, zoneId: id };
    switch (route) {
      case "GET change":
        return { action: "GetChange", params, resource, run: () => this.#changeInfo(id) };
      case "GET hostedzone":
        return { action: "GetHostedZone", ...onZone, run: () => this.#describeZone(this.#zone(id)) };
      case "GET hostedzone/rrset":
        return { action: "ListResourceRecordSets", ...onZone, run: () => this.#listSets(this.#zone(id), params) };
      case "POST hostedzone/rrset":
        return {
          action: "ChangeResourceRecordSets",
          ...onZone,
          run: ({ instance }) => this.#change(this.#zone(id), body.toString(), instance.id),
        };
      default:
        return undefined;
    }
  }

  #zone(id: string): Zone {
    const zone = this.zones.get(id);
    if (!zone) throw new AwsError(404, "NoSuchHostedZone", `No hosted zone found with ID: ${id}`);
    return zone;
  }

  #listZones(params: Params): Xml {
    const size = pageSize(params, this.zonesPerPage);
    const all = [...this.zones.values()];
    const start = params.marker === undefined ? 0 : all.findIndex(({ id }) => id === params.marker);
    if (start < 0) throw invalidInput("The marker is not valid");
    const next = all[start + size];
    return {
      HostedZones: { HostedZone: all.slice(start, start + size).map(zoneElement) },
      Marker: params.marker,
      IsTruncated: next !== undefined,
      NextMarker: next?.id,
      MaxItems: size,
    };
  }

  #describeZone(zone: Zone): Xml {
    const reach = zone.private
      ? { VPCs: { VPC: zone.vpcIds.map((VPCId) => ({ VPCRegion: this.#cloud.region, VPCId })) } }
      : { DelegationSet: { NameServers: { NameServer: zone.values(zone.name, "NS") } } };
    return { HostedZone: zoneElement(zone), ...reach };
  }

  #listSets(zone: Zone, params: Params): Xml {
    const { name, type = "", identifier } = params;
    if (type && !name) throw invalidInput("The input is not valid: a type needs a name");
    const size = pageSize(params, this.setsPerPage);
    const start = name ? keyOf({ name: storedName(name), type, setIdentifier: identifier }) : "";
    const rest = zone.sets.filter((set) => keyOf(set) >= start);
    const next = rest[size];
    return {
      ResourceRecordSets: { ResourceRecordSet: rest.slice(0, size).map(setElement) },
      IsTruncated: next !== undefined,
      NextRecordName: next?.name,
      NextRecordType: next?.type,
      NextRecordIdentifier: next?.setIdentifier,
      MaxItems: size,
    };
  }

  #change(zone: Zone, xml: string, by: string): Xml {
    const changes = parseChanges(xml);
    if (
      this.oneChangeAtATime &&
      [...this.#changes.values()].some((one) => one.zone === zone && this.#pending(one.at))
    ) {
      const message = "The request was rejected because Route 53 was still processing a prior request.";
      throw new AwsError(400, "PriorRequestNotComplete", message);
    }
    const problems = zone.apply(changes, by);
    if (problems.length > 0) {
      const bare = this.bareBatchErrors ? { InvalidChangeBatch: { Messages: { Message: problems } } } : undefined;
      throw new AwsError(400, "InvalidChangeBatch", `[${problems.join(", ")}]`, bare);
    }
    const id = route53Id("C");
    this.#changes.set(id, { zone, at: this.#cloud.now() });
    return this.#changeInfo(id);
  }

  #pending(submittedAt: number): boolean {
    return this.#cloud.now() - submittedAt < this.pendingMs;
  }

  #changeInfo(id: string): Xml {
    const change = this.#changes.get(id);
    if (!change) throw new AwsError(404, "NoSuchChange", `Could not find resource with ID: ${id}`);
    const Status = this.#pending(change.at) ? "PENDING" : "INSYNC";
    return { ChangeInfo: { Id: `/change/${id}`, Status, SubmittedAt: new Date(change.at).toISOString() } };
  }
}
