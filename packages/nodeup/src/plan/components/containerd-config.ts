import { additionPath, type ContainerdConfig, type NodeupConfig } from "@nodeboot/kops";
import { stringify } from "smol-toml";
import { file, linesFile } from "../steps.ts";
import type { Task } from "../task.ts";
import { CNI_TEMPLATE } from "./kubenet.ts";

export const CONFIG_FILE = "/etc/containerd/config.toml";
const REGISTRY_DIRECTORY = "/etc/containerd/certs.d";

type Table = Record<string, unknown>;
type Entry = readonly [path: readonly string[], value: string | number | boolean | undefined];

/** An override or an addition can hold a registry's password. */
export function configFile(config: NodeupConfig): Task {
  const { configOverride, configAdditions = {} } = config.containerdConfig;
  if (configOverride !== undefined) return file(CONFIG_FILE, configOverride, { secret: true });
  const additions = Object.keys(configAdditions)
    .sort()
    .map((key): Entry => [additionPath(key) ?? [key], typed(configAdditions[key])]);
  return tomlFile(CONFIG_FILE, [...ownEntries(config), ...additions], additions.length > 0);
}

export function mirrorFiles({ configOverride, registryMirrors = {} }: ContainerdConfig): Task[] {
  if (configOverride !== undefined) return [];
  return Object.entries(registryMirrors).map(([registry, endpoints]) => {
    const hosts = Object.fromEntries(endpoints.map((endpoint) => [endpoint, { capabilities: ["pull", "resolve"] }]));
    const path = `${REGISTRY_DIRECTORY}/${registry === "*" ? "_default" : registry}/hosts.toml`;
    const secret = endpoints.some((endpoint) => /[@?]/.test(endpoint));
    return linesFile(path, [stringify({ host: hosts }).trimEnd()], { secret });
  });
}

/** One line for the settings that kOps accepts and then does not apply. */
export function containerdNotes({ containerdConfig: settings, UsesKubenet }: NodeupConfig): string[] {
  const { skipInstall, configOverride, configAdditions = {}, registryMirrors = {}, nri } = settings;
  if (!skipInstall && configOverride === undefined) {
    const staysOn = nri?.enabled === false && isVersion2(settings);
    return staysOn ? ["nri.enabled: false leaves containerd 2's default, which is on, as in kOps"] : [];
  }
  const inUse = {
    configOverride: skipInstall && configOverride !== undefined,
    configAdditions: Object.keys(configAdditions).length,
    registryMirrors: Object.keys(registryMirrors).length,
    nri,
    selinuxEnabled: settings.selinuxEnabled,
    "kubenet's CNI template": UsesKubenet,
  };
  const names = Object.entries(inUse).flatMap(([name, value]) => (value ? name : []));
  const cause = skipInstall ? "skipInstall" : "configOverride";
  return names.length > 0
    ? [`with ${cause}, containerd's config gets none of these, as in kOps: ${names.join(", ")}`]
    : [];
}

function isVersion2({ version = "" }: ContainerdConfig): boolean {
  return Number.parseInt(version.replace(/^v/, "")) >= 2;
}

/** containerd 2 split the CRI plugin in two, and reads that layout as version 3. */
function ownEntries({ containerdConfig: settings, UsesKubenet }: NodeupConfig): Entry[] {
  const split = isVersion2(settings);
  const runtime = ["plugins", split ? "io.containerd.cri.v1.runtime" : "io.containerd.grpc.v1.cri"];
  const images = split ? ["plugins", "io.containerd.cri.v1.images"] : runtime;
  const runc = [...runtime, "containerd", "runtimes", "runc"];
  const nriPlugin = ["plugins", "io.containerd.nri.v1.nri"];
  const nri = settings.nri?.enabled === false ? undefined : settings.nri;
  const hasMirrors = Object.keys(settings.registryMirrors ?? {}).length > 0;
  return [
    [["version"], split ? 3 : 2],
    [[...images, ...(split ? ["pinned_images", "sandbox"] : ["sandbox_image"])], settings.sandboxImage || undefined],
    [[...images, "registry", "config_path"], hasMirrors ? REGISTRY_DIRECTORY : undefined],
    [[...runtime, "enable_selinux"], settings.selinuxEnabled || undefined],
    [[...runtime, "cni", "conf_template"], UsesKubenet ? CNI_TEMPLATE : undefined],
    [[...runtime, "containerd", "default_runtime_name"], "runc"],
    [[...runc, "runtime_type"], "io.containerd.runc.v2"],
    [[...runc, "options", "SystemdCgroup"], true],
    [[...nriPlugin, "disable"], nri && false],
    [[...nriPlugin, "plugin_registration_timeout"], nri?.pluginRegistrationTimeout],
    [[...nriPlugin, "plugin_request_timeout"], nri?.pluginRequestTimeout],
  ];
}

/** The cluster spec has no booleans here, so these two words stand for them. */
function typed(value: Entry[1]): Entry[1] {
  return value === "true" || value === "false" ? value === "true" : value;
}

/** A later entry replaces whatever an earlier one put in its way. */
function tomlFile(path: string, entries: readonly Entry[], secret: boolean): Task {
  // With no prototype, a key such as __proto__ is a key like any other.
  const newTable = (): Table => Object.create(null) as Table;
  const document = newTable();
  for (const [keys, value] of entries.filter((entry) => entry[1] !== undefined)) {
    let table = document;
    for (const [depth, key] of keys.entries()) {
      if (depth === keys.length - 1) table[key] = value;
      else table = (typeof table[key] === "object" ? table[key] : (table[key] = newTable())) as Table;
    }
  }
  return linesFile(path, [stringify(document).trimEnd()], { secret });
}
