import { hostname } from "node:os";
import { DaemonError, entryAt } from "@nodeboot/daemon";
import { readYamlDocuments } from "@nodeboot/kops";
import { KUBELET_KUBECONFIG } from "@nodeboot/plan/paths.ts";
import * as z from "zod/mini";
import type { Root } from "../../system/root.ts";
import { readKubeletUnit } from "./kubelet-unit.ts";

/** nodeadm makes it just before it starts kubelet. */
const STARTED_MARK = "/run/nodeadm/init";

const text = z.optional(z.string());
const Kubeconfig = z.object({
  clusters: z.tuple(
    [
      z.object({
        cluster: z.object({
          server: z.url({ protocol: /^https$/ }),
          "certificate-authority": text,
          "certificate-authority-data": text,
        }),
      }),
    ],
    z.unknown(),
  ),
  users: z.tuple(
    [z.object({ user: z.object({ exec: z.object({ command: z.string(), args: z.array(z.coerce.string()) }) }) })],
    z.unknown(),
  ),
});

/** Where kubelet goes, and as whom. */
export interface EksLogin {
  readonly server: URL;
  readonly caBundle: string;
  readonly cluster: string;
  readonly nodeName: string;
  /** A role or profile that kubelet signs as, in place of the instance's role. */
  readonly assumes: string | undefined;
}

/** When nodeadm started kubelet in this boot, in wall time. */
export async function startedAt(root: Root): Promise<number | undefined> {
  return entryAt(await root.locate(STARTED_MARK))?.mtimeMs;
}

/** Each value of a flag, whether it follows `=` or a space. kubelet reads `_` in a name as `-`. */
export function valuesOf(words: readonly string[], ...flags: string[]): string[] {
  return words.flatMap((word, index) => {
    const [name = "", value = words[index + 1] ?? ""] = word.split(/=(.*)/s);
    return flags.includes(name.replaceAll("_", "-")) ? value : [];
  });
}

export async function readLogin(root: Root): Promise<EksLogin> {
  const unusable = (fault: string): DaemonError =>
    new DaemonError("KUBELET_CREDENTIALS_INVALID", `${KUBELET_KUBECONFIG} ${fault}`, {
      hint: "check that the NodeConfig's apiServerEndpoint begins with https://; if this file was edited, reboot, so that nodeadm writes it again",
    });
  const documents = readYamlDocuments((await root.readText(KUBELET_KUBECONFIG)) ?? "");
  const { data } = Kubeconfig.safeParse(documents.ok ? documents.value[0] : undefined);
  if (!data) throw unusable("names no https server, or no command that makes a token");
  const [{ cluster: api }, { command, args }] = [data.clusters[0], data.users[0].user.exec];
  if (command.startsWith("/") && !(await root.exists(command)))
    throw unusable(`makes its token with ${command}, which is missing`);
  const [cluster] = valuesOf(args, "--cluster-name", "--cluster-id", "-i");
  if (!cluster) throw unusable("names no cluster to the command that makes its token");
  const caFile = api["certificate-authority"];
  const caBundle = caFile
    ? await root.readText(caFile)
    : Buffer.from(api["certificate-authority-data"] ?? "", "base64").toString();
  if (!caBundle) throw unusable(`names no CA${caFile ? ` but ${caFile}, which is missing or empty` : ""}`);
  const nodeName = (
    valuesOf((await readKubeletUnit(root)).words ?? [], "--hostname-override").at(-1) || hostname()
  ).toLowerCase();
  const [assumes] = valuesOf(args, "--role-arn", "--role", "-r", "--profile");
  return { server: new URL(api.server), caBundle, cluster, nodeName, assumes };
}
