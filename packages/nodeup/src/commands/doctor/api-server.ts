import { DaemonError, parseJson, tryEach, withoutBrackets } from "@nodeboot/daemon";
import * as z from "zod/mini";
import { type Peer, type PeerReply, probe } from "../../sources/probe.ts";
import { createResolve } from "../../sources/resolve.ts";
import { KUBELET_KUBECONFIG } from "../../system/paths.ts";
import type { NodeExamination } from "./index.ts";
import type { KubeletLogin } from "./kubelet.ts";

const Version = z.object({ gitVersion: z.string() });
const text = z.optional(z.string());
const Node = z.object({
  status: z.object({
    conditions: z.optional(z.array(z.object({ type: z.string(), status: z.string(), reason: text, message: text }))),
    nodeInfo: z.optional(z.object({ kubeletVersion: text })),
  }),
});

type Target = KubeletLogin & Peer;

/** Reads this Node as kubelet would, at every address of the server that kubelet's kubeconfig names. */
export async function checkApiServer(
  login: KubeletLogin,
  plannedVersion: string | undefined,
  exam: NodeExamination,
): Promise<void> {
  const { checkup, services, signal } = exam;
  const url = /\bserver"?: *["']?(https:[^\s"',]+)/.exec((await services.root.readText(KUBELET_KUBECONFIG)) ?? "")?.[1];
  if (!url || !URL.canParse(url)) {
    const details = { hint: "run `systemctl restart kops-configuration` to write it again" };
    throw new DaemonError("KUBELET_CREDENTIALS_INVALID", `${KUBELET_KUBECONFIG} names no server`, details);
  }
  const server = new URL(url);
  const addresses = await createResolve(services.root, services.dnsServer)(withoutBrackets(server.hostname), signal);
  const hint = exam.runsApiServer
    ? "look for its pod with `crictl ps -a --name kube-apiserver`, and read /var/log/kube-apiserver.log"
    : "check kube-apiserver, its certificate, and the security groups and any load balancer on the way";
  const unreachable = (message: string): DaemonError => new DaemonError("API_UNREACHABLE", message, { hint });
  const { values, errors } = await tryEach(addresses, async (address) => {
    const target = { ...login, server, address, caBundle: exam.caBundle, unreachable };
    if (exam.runsApiServer) await requireReady(target, exam);
    const [node, version] = await Promise.all([
      probe(`/api/v1/nodes/${login.nodeName}`, target, exam),
      probe("/version", target, exam),
    ]);
    const serverVersion = Version.safeParse(parseJson(version.body)).data?.gitVersion;
    return judge(target, node, { serverVersion, plannedVersion });
  });
  // What a server says of the Node outweighs another's silence.
  const silent = ({ code }: DaemonError): number => Number(code === "API_UNREACHABLE");
  checkup.anyOf(
    "API server",
    values,
    errors.toSorted((a, b) => silent(a) - silent(b)),
  );
}

function judge(
  { nodeName, address }: Target,
  { status, body }: PeerReply,
  { serverVersion, plannedVersion }: Record<"serverVersion" | "plannedVersion", string | undefined>,
): string {
  const node = Node.safeParse(parseJson(body)).data?.status;
  if (status !== 404 && (status !== 200 || !node)) {
    const hints: Record<number, string> = {
      401: "it does not trust kubelet's certificate; after a CA rotation, replace the instance",
      403: "it knows kubelet but denies it; check that the Node authorizer is on",
    };
    throw new DaemonError("API_REFUSED", `${address} answered ${status} for Node ${nodeName}: ${body.slice(0, 300)}`, {
      hint: hints[status ?? 0] ?? "check kube-apiserver and etcd on the control plane",
    });
  }
  const kubeletVersion = node?.nodeInfo?.kubeletVersion || plannedVersion;
  if (minorOf(kubeletVersion) > minorOf(serverVersion)) {
    throw new DaemonError(
      "KUBELET_TOO_NEW",
      `kubelet ${kubeletVersion} is newer than the API server at ${address}, ${serverVersion}`,
      { hint: "Kubernetes does not support that; finish the control plane's rolling update first" },
    );
  }
  if (!node) {
    throw new DaemonError(
      "NODE_NOT_REGISTERED",
      `${address} accepts kubelet's credentials, but has no Node ${nodeName}`,
      { hint: "read `journalctl -u kubelet -b`; if the Node was deleted, restart kubelet" },
    );
  }
  const ready = node.conditions?.find(({ type }) => type === "Ready");
  if (ready?.status === "True") return `${address} says that Node ${nodeName} is Ready`;
  const reason = [ready?.reason, ready?.message].filter(Boolean).join(": ") || "kubelet has reported no status";
  throw new DaemonError("NODE_NOT_READY", `Node ${nodeName} is not Ready: ${reason}`, {
    hint: "nodeup's part is done; see `kubectl describe node`, and the network plugin's pod on this node",
  });
}

/** NaN for an unknown version, which then compares as neither newer nor older. */
function minorOf(version: string | undefined): number {
  return Number(/^v?1\.(\d+)/.exec(version ?? "")?.[1]);
}

async function requireReady(target: Target, exam: NodeExamination): Promise<void> {
  const { status, body } = await probe("/readyz", target, exam);
  // Reading the Node explains a refusal better.
  if (status === 200 || status === 401) return;
  const failing = body.match(/(?<=^\[-\])\S+/gm)?.join(", ") ?? body.slice(0, 300);
  throw new DaemonError("API_NOT_READY", `${target.address} answered ${status} for /readyz: ${failing}`, {
    hint: "read /var/log/kube-apiserver.log; it is not ready while it starts or stops, or while etcd is not",
  });
}
