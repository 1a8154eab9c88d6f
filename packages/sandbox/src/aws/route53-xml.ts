import { XMLParser, XMLValidator } from "fast-xml-parser";
import { AwsError, type Xml } from "./protocol.ts";
import { type RecordSet, storedName } from "./record-set.ts";
import type { Change, Zone } from "./zone.ts";

interface SetElement {
  Name?: string;
  Type?: string;
  SetIdentifier?: string;
  Weight?: string;
  TTL?: string;
  ResourceRecords?: { ResourceRecord?: { Value?: string }[] };
  AliasTarget?: { DNSName?: string };
}

interface ChangeElement {
  Action?: string;
  ResourceRecordSet?: SetElement;
}

interface ChangeDocument {
  ChangeResourceRecordSetsRequest?: { ChangeBatch?: { Changes?: { Change?: ChangeElement[] } } };
}

const TYPES = "SOA A TXT NS CNAME MX NAPTR PTR SRV SPF AAAA CAA DS TLSA SSHFP SVCB HTTPS".split(" ");
const MOST_RECORDS = 1000;
const parser = new XMLParser({ parseTagValue: false, isArray: (tag) => tag === "Change" || tag === "ResourceRecord" });

export const invalidInput = (message: string): AwsError => new AwsError(400, "InvalidInput", message);

function parseChange({ Action: action, ResourceRecordSet: element = {} }: ChangeElement): Change {
  const { Name, Type, SetIdentifier, Weight, TTL, ResourceRecords, AliasTarget } = element;
  if ((action !== "CREATE" && action !== "DELETE" && action !== "UPSERT") || !Name || !Type || !TYPES.includes(Type)) {
    throw invalidInput("Invalid XML ; a change needs a valid Action, Name and Type");
  }
  const values = ResourceRecords?.ResourceRecord?.map(({ Value }) => Value ?? "") ?? [];
  if (ResourceRecords !== undefined && values.length === 0) {
    throw invalidInput(
      "Invalid XML ; cvc-complex-type.2.4.b: The content of element 'ResourceRecords' is not complete.",
    );
  }
  if (TTL !== undefined && !(/^\d+$/.test(TTL) && Number(TTL) < 2 ** 31)) {
    throw invalidInput(`Invalid XML ; '${TTL}' is not a valid value for 'TTL'.`);
  }
  const where = `in Change with [Action=${action}, Name=${Name}, Type=${Type}, SetIdentifier=${SetIdentifier ?? null}]`;
  if (AliasTarget ? TTL !== undefined || values.length > 0 : TTL === undefined || values.length === 0) {
    throw invalidInput(
      "Invalid request: Expected exactly one of [AliasTarget, all of [TTL, and ResourceRecords], or " +
        `TrafficPolicyInstanceId], but found ${AliasTarget ? "more than one" : "none"} ${where}`,
    );
  }
  if ((SetIdentifier === undefined) !== (Weight === undefined)) {
    throw invalidInput(`Invalid request: Expected both or neither of SetIdentifier and Weight ${where}`);
  }
  const set = {
    name: storedName(Name),
    type: Type,
    ttl: TTL === undefined ? undefined : Number(TTL),
    values,
    alias: AliasTarget?.DNSName,
    setIdentifier: SetIdentifier,
    weight: Weight === undefined ? undefined : Number(Weight),
  };
  return { action, set };
}

export function parseChanges(xml: string): Change[] {
  if (XMLValidator.validate(xml) !== true) throw invalidInput("Could not parse XML");
  const elements = (parser.parse(xml) as ChangeDocument).ChangeResourceRecordSetsRequest?.ChangeBatch?.Changes?.Change;
  if (!elements) {
    throw invalidInput("Invalid XML ; cvc-complex-type.2.4.b: The content of element 'Changes' is not complete.");
  }
  const changes = elements.map(parseChange);
  const records = changes.reduce((sum, { action, set }) => sum + set.values.length * (action === "UPSERT" ? 2 : 1), 0);
  if (records > MOST_RECORDS) {
    throw new AwsError(400, "InvalidChangeBatch", `[Number of records limit of ${MOST_RECORDS} exceeded.]`);
  }
  return changes;
}

export function setElement({ name, type, setIdentifier, weight, ttl, values, alias }: RecordSet): Xml {
  const content = alias
    ? { AliasTarget: { HostedZoneId: "Z0SANDBOXALIAS", DNSName: alias, EvaluateTargetHealth: false } }
    : { TTL: ttl, ResourceRecords: { ResourceRecord: values.map((Value) => ({ Value })) } };
  return { Name: name, Type: type, SetIdentifier: setIdentifier, Weight: weight, ...content };
}

export function zoneElement(zone: Zone): Xml {
  return {
    Id: `/hostedzone/${zone.id}`,
    Name: zone.name,
    CallerReference: zone.id,
    Config: { PrivateZone: zone.private },
    ResourceRecordSetCount: zone.sets.length,
  };
}
