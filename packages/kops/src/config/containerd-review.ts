import { parseDuration } from "@nodeboot/daemon";
import { additionPath, type ContainerdConfig } from "./containerd-config.ts";
import { CRI, criKey, criPath, type KeyPath, type KeyType, keyType, ONLY_IN } from "./containerd-keys.ts";
import type { Capabilities } from "../releases.ts";
import type { ConfigProblem } from "./problem.ts";
import type { Reviewed } from "./review.ts";

export const REGISTRY_DIRECTORY = "/etc/containerd/certs.d";
const LOG_LEVEL = /^(trace|debug|info|warn|warning|error|fatal|panic|)$/i;
const TYPE_NAMES: Record<KeyType, string> = {
  boolean: "true or false",
  integer: "a whole number",
  text: "text",
  duration: "a duration such as 1m30s",
  list: "a list of text",
};

export interface Addition {
  /** As the operator wrote it. */
  readonly name: string;
  readonly path: KeyPath;
  readonly value: string | number | boolean | readonly string[];
}

export interface ContainerdSettings {
  readonly version: 2 | 3 | 4;
  /** The mirrors go into the config file itself, and not into a hosts.toml each. */
  readonly inlineMirrors: boolean;
  readonly logLevel: string | undefined;
  /** A later one wins. */
  readonly additions: readonly Addition[];
  readonly mirrors: Readonly<Record<string, readonly string[]>>;
}

/** The settings, with the version of the file that will hold them. */
type Target = ContainerdConfig & Pick<ContainerdSettings, "inlineMirrors"> & { readonly fileVersion: 2 | 3 | 4 };
type Warn = (name: string, what: string) => void;

/** Without a version, 1: containerd 2 reads that layout too. */
export function containerdMajor({ version = "" }: ContainerdConfig): 1 | 2 {
  return Number.parseInt(version.replace(/^v/, "")) >= 2 ? 2 : 1;
}

/** containerd adds /v2 to a mirror's path, which is wrong for one that has it already, as ECR's and Harbor's do. */
export function hasApiPath(endpoint: string): boolean {
  return /[^/]\/v2\/[^/]/.test(endpoint);
}

export interface ContainerdHost {
  /** containerd comes with the distribution. */
  readonly fromImage?: boolean;
  /** Those that nodeup defines beside runc. */
  readonly runtimes?: readonly string[];
}

/** The operator's settings, as this version of containerd reads them. */
export function reviewContainerd(
  spec: ContainerdConfig,
  release: Capabilities,
  { fromImage = false, runtimes = [] }: ContainerdHost = {},
): Reviewed<ContainerdSettings> {
  // The spec's version says nothing of the image's containerd, so this release writes what any containerd 2 reads.
  const config = fromImage && release.containerdConfigFrom3 ? { ...spec, version: "2.0.0" } : spec;
  const version = fileVersion(config, release);
  const given = { ...config, fileVersion: version, inlineMirrors: release.containerdConfigAlways2 };
  const none = { version, inlineMirrors: false, additions: [], mirrors: {} };
  const warnings: ConfigProblem[] = [];
  const warn: Warn = (name, what) => {
    warnings.push({ path: `containerdConfig.${name}`, severity: "warning", message: `is ${what}` });
  };
  if (given.skipInstall) return { value: { ...none, logLevel: undefined }, warnings };
  const logLevel = LOG_LEVEL.test(given.logLevel ?? "") ? given.logLevel : undefined;
  if (logLevel !== given.logLevel) warn("logLevel", "left out: containerd has no such level");
  if (given.configOverride !== undefined) return { value: { ...none, logLevel }, warnings };

  const aboutAddition: Warn = (name, what) => warn(`configAdditions[${name}]`, what);
  const placed = Object.entries(given.configAdditions ?? {})
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([name, value]) => reviewAddition(name, value, given, aboutAddition) ?? []);
  const unshadowed = sift(placed, aboutAddition, (addition) => conflict(addition, placed, given, runtimes));
  const { additions, mirrors, inlineMirrors } = reviewRegistries(unshadowed, given, aboutAddition);

  const ownPath = additions.findLast(({ path }) => dottedKey(path) === "registry.config_path")?.value;
  const unread =
    !inlineMirrors && typeof ownPath === "string" && !ownPath.split(/\/?(?::|$)/).includes(REGISTRY_DIRECTORY);
  for (const [registry, endpoints] of Object.entries(mirrors)) {
    const name = `registryMirrors[${registry}]`;
    if (unread) warn(name, `not used: the config_path in configAdditions does not list ${REGISTRY_DIRECTORY}`);
    else if (!inlineMirrors && endpoints.some(hasApiPath))
      warn(name, "given override_path, or containerd would add a second /v2");
    if (!endpoints.every((url) => URL.canParse(url.startsWith("http") ? url : `https://${url}`))) {
      warn(name, "ignored by containerd: one of its endpoints is no URL");
    }
  }
  return { value: { version, inlineMirrors, logLevel, additions, mirrors }, warnings };
}

function readsVersion4({ version = "" }: ContainerdConfig): boolean {
  return containerdMajor({ version }) === 2 && !/^v?2(\.[0-2])?([^.\d]|$)|^v?2\.[0-2]\./.test(version);
}

function fileVersion(config: ContainerdConfig, release: Capabilities): 2 | 3 | 4 {
  if (release.containerdConfigAlways2) return 2;
  if (release.containerdConfigFrom3 && (!config.version || readsVersion4(config))) return config.version ? 4 : 3;
  return containerdMajor(config) === 2 ? 3 : 2;
}

function reviewAddition(name: string, given: string | number, config: Target, warn: Warn): Addition | undefined {
  const major = containerdMajor(config);
  const written = additionPath(name) ?? [name];
  const named = withPluginName(written);
  const key = criKey(named);
  const type = keyType(named);
  // The cluster spec has no booleans here, so these two words stand for them.
  const plain = given === "true" || given === "false" ? given === "true" : given;
  // containerd 2's runtime plugin has a key of this name too, which is a duration.
  const isAmbiguous = major === 2 && key?.[0] === "stats_collect_period" && named[1] !== CRI;
  if (isAmbiguous) return { name, path: named, value: plain };

  // containerd 2 reads a file of version 2 under the names of both layouts, but a table of the old replaces the new one's.
  const readsBoth = major === 2 && config.fileVersion === 2;
  const layout = !readsBoth ? major : /^(containerd|registry|cni)$/.test(key?.[0] ?? "") ? 1 : undefined;
  const path = key && type && config.version && layout ? criPath(key, layout) : named;
  const value = type && type !== "table" ? convert(given, type) : plain;
  const why = pathFault(named, config) ?? (value === undefined && `it must be ${TYPE_NAMES[type as KeyType]}`);
  if (why || value === undefined) return void warn(name, `left out: ${why}`);

  if (!samePath(path, written)) warn(name, `moved to ${spell(path)}, where containerd ${major} reads it`);
  if (value !== plain) warn(name, `written as ${TYPE_NAMES[type as KeyType]}, which containerd wants there`);
  if (key && !type && !key.includes("options")) {
    warn(name, "passed on, but is no key that nodeup knows of: containerd ignores one that it does not have");
  }
  return { name, path, value };
}

/** Mends a plugin's name that lacks its quotes, or is the short one of config version 1. */
function withPluginName(path: KeyPath): KeyPath {
  if (path[0] !== "plugins") return path;
  if (path[1] === "cri") return path.with(1, CRI);
  const name = path.slice(1, 6).join(".");
  return path[1] === "io" && /^io\.containerd\.[\w-]+\.v\d\.[\w-]+$/.test(name)
    ? ["plugins", name, ...path.slice(6)]
    : path;
}

function pathFault(path: KeyPath, config: ContainerdConfig): string | undefined {
  const major = containerdMajor(config);
  const key = dottedKey(path);
  if (keyType(path) === "table") return "containerd has a table there";
  if (path.some((_, end) => end > 0 && !["table", undefined].includes(keyType(path.slice(0, end))))) {
    return "containerd has no table there";
  }
  if (path[0] === "plugins" && (path[1] ?? "").split(".").length < 4) return "containerd needs a plugin's full name";
  if (key === "systemd_cgroup") return "it is for a runtime that is gone; runc's SystemdCgroup is on already";
  return config.version && ONLY_IN[major === 2 ? 1 : 2].test(key) ? `containerd ${major} has no such key` : undefined;
}

function convert(value: string | number, type: KeyType): Addition["value"] | undefined {
  const text = String(value);
  switch (type) {
    case "boolean":
      return /^(true|false|[01])$/i.test(text) ? /^[t1]/i.test(text) : undefined;
    case "integer":
      return /^[-+]?\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
    case "duration":
      return text.length < 64 && (text === "" || parseDuration(text) !== undefined) ? text : undefined;
    case "text":
      return text;
    case "list": {
      // The cluster spec has no lists here either, so people write one as text.
      const items = /^\s*\[(.*)\]\s*$/s.exec(text)?.[1]?.split(",") ?? [text];
      return items.map((item) => item.trim().replace(/^(["'])(.*)\1$/, "$2")).filter((item) => item !== "");
    }
  }
}

function conflict(
  { name, path, value }: Addition,
  all: readonly Addition[],
  config: Target,
  runtimes: readonly string[],
): string | false {
  const isInPlace = (key: string): boolean => samePath(additionPath(key) ?? [], path);
  if (!isInPlace(name) && all.some((other) => isInPlace(other.name) && samePath(other.path, path))) {
    return "another addition sets that key";
  }
  if (samePath(path, ["version"]) && config.version) {
    const newest = readsVersion4(config) ? 4 : 3;
    const fits = config.fileVersion === 2 ? value === 2 : Number(value) >= 3 && Number(value) <= newest;
    return !fits && "the file is written in another version's layout";
  }
  const defines = (other: Addition): boolean =>
    other.path[0] === "imports" || dottedKey(other.path).startsWith(`containerd.runtimes.${String(value)}.`);
  const isUndefined =
    dottedKey(path) === "containerd.default_runtime_name" &&
    !["runc", ...runtimes].includes(String(value)) &&
    !all.some(defines);
  return isUndefined && "no addition defines that runtime";
}

/** Beside a config_path, which containerd 2 may set by itself, inline mirrors or TLS stop the CRI plugin. */
function reviewRegistries(
  all: Addition[],
  config: Target,
  warn: Warn,
): Omit<ContainerdSettings, "logLevel" | "version"> {
  const mirrors = new Map(Object.entries(config.registryMirrors ?? {}));
  const ownPath = all.findLast(({ path }) => dottedKey(path) === "registry.config_path")?.value;
  const byDefault = !config.inlineMirrors && (mirrors.size > 0 || containerdMajor(config) === 2);
  const usesFiles = ownPath === undefined ? byDefault : ownPath !== "";
  const additions = all.filter(({ name, path, value }) => {
    const [table, kind, registry = "", setting] = criKey(path) ?? [];
    if (!usesFiles || table !== "registry" || !(kind === "mirrors" || setting === "tls")) return true;
    if (setting === "endpoint" && typeof value === "object" && /^(\*|\w[\w.:-]*)$/.test(registry)) {
      mirrors.set(registry, [...new Set([...(mirrors.get(registry) ?? []), ...value])]);
      warn(name, "moved to registryMirrors: containerd takes no inline mirror beside a config_path");
    } else warn(name, "left out: containerd takes no such setting beside a config_path; put it in a hosts.toml");
    return false;
  });
  return { additions, mirrors: Object.fromEntries(mirrors), inlineMirrors: config.inlineMirrors && !usesFiles };
}

function sift(additions: Addition[], warn: Warn, fault: (addition: Addition) => string | false): Addition[] {
  return additions.filter((addition) => {
    const why = fault(addition);
    if (why) warn(addition.name, `left out: ${why}`);
    return !why;
  });
}

function dottedKey(path: KeyPath): string {
  return criKey(path)?.join(".") ?? "";
}

function samePath(a: KeyPath, b: KeyPath): boolean {
  return a.length === b.length && a.every((name, depth) => name === b[depth]);
}

function spell(path: KeyPath): string {
  return path.map((name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name))).join(".");
}
