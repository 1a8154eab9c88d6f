import { DaemonError } from "@nodeboot/daemon";
import type { Root } from "../host/root.ts";

export interface Distribution {
  /** os-release's ID, such as `ubuntu`. */
  readonly id: string;
  /** Its VERSION_ID, such as `24.04`. Empty on a rolling release. */
  readonly version: string;
}

export async function readDistribution(root: Root): Promise<Distribution> {
  const text = (await root.readText("/etc/os-release")) ?? (await root.readText("/usr/lib/os-release")) ?? "";
  const fields = new Map<string, string>();
  for (const line of text.split("\n")) {
    const [, name, , value = ""] = /^(\w+)=(["']?)(.*)\2$/.exec(line.trim()) ?? [];
    if (name) fields.set(name, value);
  }
  const id = fields.get("ID");
  if (!id) {
    throw new DaemonError("OS_UNKNOWN", `no etc/os-release under ${root.directory} names the distribution`, {
      retryable: false,
      hint: "with --root, give the directory an etc/os-release that has ID and VERSION_ID",
    });
  }
  return { id: id.toLowerCase(), version: fields.get("VERSION_ID") ?? "" };
}

/** Whether this is distribution `id`, at release `since` or a later one. */
export function isRelease(distribution: Distribution, id: string, since: number): boolean {
  return distribution.id === id && Number.parseFloat(distribution.version) >= since;
}
