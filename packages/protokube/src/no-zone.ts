import { apiNames } from "@nodeboot/kops";
import type { StoredText } from "./effects.ts";

/**
 * Why this cluster has no record to keep, if it has none. Its role gets no Route53 permission, which looks just like
 * the fault that we exist to report; but on such a cluster kOps's nodeup points the API's name at loopback.
 */
export async function reasonToIdle(cluster: string, hostsFile: Pick<StoredText, "read">): Promise<string | undefined> {
  if (cluster.endsWith(".k8s.local")) return `${cluster} uses gossip or no DNS`;
  // No fault in this file may keep the record from being written.
  const hosts = (await hostsFile.read().catch(() => undefined)) ?? "";
  const block = /^# Begin host entries managed by kops.*\n([^]*?)^# End/m.exec(hosts)?.[1] ?? "";
  const names = /^127\.0\.0\.1\s+(.*)$/m.exec(block)?.[1]?.split(/\s+/);
  return names?.includes(apiNames(cluster).internal) ? `${cluster} has dns=none` : undefined;
}
