import {
  type DaemonError,
  dnsServerFlag,
  type Flag,
  flag,
  type FlagValues,
  METRICS_FLAGS,
  usageError,
} from "@nodeboot/daemon";
import { apiNames, CONTROLLER_PORT, controllerName } from "@nodeboot/kops";
import { canonicalName, isDnsName, isWithin } from "./names.ts";
import { parseZoneRule, type ZoneRule } from "./zone/rule.ts";

/** A name to keep, and the port at which an address must answer to be in it. */
export interface Target {
  readonly name: string;
  readonly port: number;
  /** Of the further names, those of the API are `kops`: kOps creates them, and we never do. */
  readonly kind: "controller" | "kops" | "further";
  /** kOps means it for the instances' public addresses. */
  readonly external?: boolean;
}

type GivenName = Omit<Target, "kind">;

export const DEFAULT_STATE_DIR = "/var/lib/protokube";

function parseName(text: string): string {
  const name = canonicalName(text);
  if (!isDnsName(name)) throw new Error("expected a DNS name");
  return name;
}

function parseTarget(text: string): GivenName {
  const [, name = text, port = CONTROLLER_PORT] = /^(.*):(\d+)$/.exec(text) ?? [];
  if (Number(port) < 1 || Number(port) > 65_535) throw new Error("expected a port from 1 to 65535");
  return { name: parseName(name), port: Number(port) };
}

const clusterId: Flag<string | undefined> = {
  ...flag.text("NAME", "the cluster's name (default: from this instance's tags)"),
  parse: parseName,
};
const zone: Flag<ZoneRule> = {
  placeholder: "RULE",
  help: "the hosted zone: example.com, */ZONEID or example.com/ZONEID (default: find it)",
  initial: {},
  parse: parseZoneRule,
};
const record: Flag<readonly GivenName[]> = {
  placeholder: "NAME[:PORT]",
  help: "a further name under the cluster's, such as api.internal:443 (repeatable)",
  initial: [],
  parse: (text, previous) => [...previous, parseTarget(text)],
};

function refuseGossip(): never {
  throw new Error(
    "gossip is not supported; this protokube keeps a Route53 record, so a .k8s.local cluster needs kOps's own",
  );
}

const GOSSIP_FLAGS = Object.fromEntries(
  ["listen", "protocol", "secret"]
    .flatMap((name) => [`gossip-${name}`, `gossip-${name}-secondary`])
    .map((name) => [name, { ...flag.text("X", ""), parse: refuseGossip, secret: true }]),
);
const gossip: Flag<boolean> = {
  ...flag.switch(""),
  parse: (text) => flag.switch("").parse(text, false) && refuseGossip(),
};

export const FLAGS = {
  ...GOSSIP_FLAGS,
  gossip,
  // kOps passes this to its own protokube, which ignores it too.
  containerized: flag.switch(""),
  "cluster-id": clusterId,
  zone,
  record,
  "dns-update-interval": flag.duration("5s", "time between health probes"),
  "resync-interval": flag.duration("30s", "time between reads of the record"),
  "state-dir": flag.text("DIR", `where the zone cache and the status are kept (default ${DEFAULT_STATE_DIR})`),
  "if-control-plane": flag.text(
    "FILE",
    "exit 0 unless the boot config, in user data or else FILE, is a control plane's",
  ),
  once: flag.switch("put the record right and exit"),
  dryrun: flag.switch("print what --once would change, and write nothing"),
  cloud: flag.choice(["aws"], "aws", "the cloud provider"),
  output: flag.choice(["text", "json"], "text", "the form of status and doctor"),
  "dns-server": dnsServerFlag,
  ...METRICS_FLAGS,
  region: flag.text("REGION", "for policy: a region of the cluster's partition (default: AWS_REGION, or us-east-1)"),
};

export type Settings = FlagValues<typeof FLAGS>;

/** A fault in the flags or the environment. Only such a fault ends the daemon: after any other, the next try may work. */
export function isWrongSetting({ code }: DaemonError): boolean {
  return code === "USAGE" || code === "PROXY_INVALID";
}

/** The controller's name, then each `--record`, which may be given in full or relative to the cluster. */
export function targetsOf(cluster: string, { record, zone }: Pick<Settings, "record" | "zone">): Target[] {
  const ports = new Map([[controllerName(cluster), CONTROLLER_PORT]]);
  for (const { name: given, port } of record) {
    const name = isWithin(given, cluster) ? given : `${given}.${cluster}`;
    if ((ports.get(name) ?? port) !== port)
      throw usageError(`${name} cannot follow ports ${ports.get(name)} and ${port}`);
    ports.set(name, port);
  }
  return [...ports].map(([name, port]) => {
    if (!isDnsName(name)) throw usageError(`${JSON.stringify(name)} is not a valid DNS name`);
    if (zone.name && !isWithin(name, zone.name)) throw usageError(`${name} is outside --zone=${zone.name}`);
    if (name === controllerName(cluster)) return { name, port, kind: "controller" };
    if (name === apiNames(cluster).external) return { name, port, kind: "kops", external: true };
    return { name, port, kind: name === apiNames(cluster).internal ? "kops" : "further" };
  });
}
