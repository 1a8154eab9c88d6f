import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import {
  DaemonError,
  errorMessage,
  MiB,
  parseJson,
  readReply,
  tryEach,
  withoutBrackets,
  withTimeout,
} from "@nodeboot/daemon";
import * as z from "zod/mini";
import { createResolve } from "../../sources/resolve.ts";
import { KUBELET_KUBECONFIG } from "../../system/paths.ts";
import type { NodeExamination } from "./index.ts";
import type { KubeletLogin } from "./kubelet.ts";

const REPLY_LIMIT = 4 * MiB;

const Version = z.object({ gitVersion: z.string() });
const text = z.optional(z.string());
const Node = z.object({
  status: z.object({
    conditions: z.optional(z.array(z.object({ type: z.string(), status: z.string(), reason: text, message: text }))),
    nodeInfo: z.optional(z.object({ kubeletVersion: text })),
  }),
});

interface Target extends KubeletLogin {
  readonly server: URL;
  readonly address: string;
}

interface ApiReply {
  readonly status: number | undefined;
  readonly body: string;
}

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
  const { values, errors } = await tryEach(addresses, async (address) => {
    const target = { ...login, server, address };
    const [node, version] = await Promise.all([
      read(`/api/v1/nodes/${login.nodeName}`, target, exam),
      read("/version", target, exam),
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
  { status, body }: ApiReply,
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

async function read(path: string, { server, address, credential }: Target, exam: NodeExamination): Promise<ApiReply> {
  const name = withoutBrackets(server.hostname);
  const port = server.port || 443;
  try {
    return await withTimeout(exam.services.clock, exam.patienceMs, exam.signal, async (signal) => {
      const request = get({
        host: address,
        port,
        path,
        headers: { host: server.host },
        servername: isIP(name) ? "" : name,
        checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
        rejectUnauthorized: true,
        ca: exam.caBundle,
        cert: credential.certificate,
        key: credential.key,
        agent: false,
        signal,
      });
      // Once there is a response, its stream reports any failure.
      request.on("error", () => {});
      const [response] = (await once(request, "response")) as [IncomingMessage];
      const body = await readReply(response, REPLY_LIMIT, "the API server's reply");
      return { status: response.statusCode, body: body.toString() };
    });
  } catch (error) {
    if (error instanceof DaemonError) throw error;
    throw new DaemonError("API_UNREACHABLE", `${name} at ${address}, port ${port}: ${errorMessage(error)}`, {
      hint: "check kube-apiserver, its certificate, and the security groups and any load balancer on the way",
    });
  }
}
