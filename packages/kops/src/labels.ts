export type LabelVerdict =
  | { readonly status: "permitted" | "invalid" }
  | { readonly status: "restricted"; readonly permittedSpelling: string | undefined };

export interface SortedLabels {
  readonly permitted: Readonly<Record<string, string>>;
  /** Keys that only the control plane may set. */
  readonly restricted: readonly string[];
  /** Keys of labels that no one can set. */
  readonly invalid: readonly string[];
}

const NAME = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const DNS_LABEL = /^[a-z\d]([a-z\d-]*[a-z\d])?$/;
const RESERVED_DOMAIN = /(^|\.)(kubernetes|k8s)\.io$/;
const OPEN_DOMAIN = /(^|\.)(kubelet|node)\.kubernetes\.io$/;
const OPEN_KEYS = new Set([
  "beta.kubernetes.io/arch",
  "beta.kubernetes.io/instance-type",
  "beta.kubernetes.io/os",
  "failure-domain.beta.kubernetes.io/region",
  "failure-domain.beta.kubernetes.io/zone",
  "kubernetes.io/arch",
  "kubernetes.io/hostname",
  "kubernetes.io/os",
  "topology.kubernetes.io/region",
  "topology.kubernetes.io/zone",
]);

/**
 * Whether kubelet starts with this label in --node-labels. The NodeRestriction admission plugin reserves the same
 * keys, so the API server also accepts a permitted one.
 */
export function judgeNodeLabel(key: string, value = ""): LabelVerdict {
  const slash = key.indexOf("/");
  const [domain, name] = [key.slice(0, Math.max(slash, 0)), key.slice(slash + 1)];
  const validDomain = slash < 0 || (domain.length <= 253 && domain.split(".").every((part) => DNS_LABEL.test(part)));
  if (!validDomain || !NAME.test(name) || (value !== "" && !NAME.test(value))) return { status: "invalid" };
  if (!RESERVED_DOMAIN.test(domain) || OPEN_DOMAIN.test(domain) || OPEN_KEYS.has(key)) return { status: "permitted" };
  // A subdomain such as node-role or node-restriction gives the key a meaning that another spelling would lose.
  const isBare = domain === "kubernetes.io" || domain === "k8s.io";
  return { status: "restricted", permittedSpelling: isBare ? `node.kubernetes.io/${name}` : undefined };
}

export function sortNodeLabels(labels: Readonly<Record<string, string>>): SortedLabels {
  const having = (status: LabelVerdict["status"]): [string, string][] =>
    Object.entries(labels).filter(([key, value]) => judgeNodeLabel(key, value).status === status);
  return {
    permitted: Object.fromEntries(having("permitted")),
    restricted: having("restricted").map(([key]) => key),
    invalid: having("invalid").map(([key]) => key),
  };
}
