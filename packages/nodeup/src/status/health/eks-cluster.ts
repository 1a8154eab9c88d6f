import { readdir } from "node:fs/promises";
import { patiently } from "@nodeboot/aws";
import {
  classify,
  combine,
  DaemonError,
  errorMessage,
  KiB,
  parseJson,
  proxyFor,
  unlessMissing,
  withoutBrackets,
} from "@nodeboot/daemon";
import * as z from "zod/mini";
import { type EksLogin, readLogin } from "../../sources/eks/files.ts";
import { shellWord } from "../../sources/eks/fixes.ts";
import { endpointUnreachable, explainUnauthorized, requireNodeUser } from "../../sources/eks/refusals.ts";
import { bearerToken } from "../../sources/eks/token.ts";
import type { Examination } from "../../sources/examination.ts";
import { type Peer, type PeerReply, probe } from "../../sources/probe.ts";
import { createResolve } from "../../sources/resolve.ts";
import { API_SERVER, nodeIn, type Readiness, requireReady } from "./node.ts";

export const CLUSTER_LINKS = ["API endpoint", "token", "identity", API_SERVER, "CNI"];
export const CNI_LOG = "/var/log/aws-routed-eni/ipamd.log";
const CNI_CONFIGS = "/etc/cni/net.d";
const REVIEW = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };

const Review = z.object({
  status: z.object({ userInfo: z.object({ username: z.string(), groups: z.optional(z.array(z.string())) }) }),
});
const Container = z.object({
  name: z.string(),
  ready: z.boolean(),
  state: z.record(z.string(), z.object({ reason: z.optional(z.string()) })),
});
const Pods = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: z.string() }),
      status: z.object({
        phase: z.string(),
        initContainerStatuses: z.optional(z.array(Container)),
        containerStatuses: z.optional(z.array(Container)),
      }),
    }),
  ),
});

/** The way from this node to its Node, as kubelet goes it. `environment` is kubelet's. Returns the Node's readiness, if it is Ready. */
export async function checkCluster(
  exam: Examination,
  environment: NodeJS.ProcessEnv,
  isWatch: boolean,
): Promise<Readiness | undefined> {
  const { checkup, services, signal } = exam;
  const reached = await checkup.check("API endpoint", () => reach(exam, environment));
  if (!reached) return undefined;
  const { login, peer, reply } = reached;
  const [identity, { role }] = await Promise.all([services.identity(signal), services.credentials.get(signal)]);
  const applicant = { login, identity, role };
  if (reply.status === 401) return void checkup.fail("token", await explainUnauthorized(applicant, exam));
  checkup.pass("token", `the API server accepts the role ${role} for the cluster ${login.cluster}`);

  const readNode = async (): Promise<Readiness> =>
    requireReady(nodeIn(reply, login.nodeName, peer.address), login.nodeName, peer.address, services.root);
  const node = await readNode().catch(classify);
  const isReady = !(node instanceof DaemonError);
  // A Ready node's watch costs one request.
  if (isReady && isWatch) return node;

  await checkup.check("identity", async () => {
    const { status, body } = await probe("/apis/authentication.k8s.io/v1/selfsubjectreviews", peer, exam, REVIEW);
    const user = Review.safeParse(parseJson(body)).data?.status.userInfo;
    if (user) checkup.pass("identity", requireNodeUser(user, applicant));
    else checkup.skip(`the API server answered ${status} when asked who this is`, "identity");
  });
  if (checkup.findings.some(({ link, result }) => link === "identity" && result === "failed")) return undefined;
  if (isReady) {
    checkup.pass(API_SERVER, node.evidence);
    checkup.pass("CNI", "kubelet reports the network as ready");
    return node;
  }
  if (node.code !== "NODE_NOT_READY" || !/cni|network/i.test(node.message)) return void checkup.fail(API_SERVER, node);
  checkup.pass(API_SERVER, `${peer.address} has the Node ${login.nodeName}`);
  checkup.fail("CNI", await explainCni(node, login, peer, exam));
  return undefined;
}

/** Reads the Node from the first address that answers at all. */
async function reach(
  exam: Examination,
  environment: NodeJS.ProcessEnv,
): Promise<{ login: EksLogin; peer: Peer; reply: PeerReply } | undefined> {
  const { checkup, services, signal } = exam;
  const login = await readLogin(services.root);
  const { server, caBundle, cluster, nodeName } = login;
  const [host, proxy] = [withoutBrackets(server.hostname), proxyFor(server, environment)];
  const addresses = proxy
    ? [host]
    : await createResolve(services.root, services.dnsServer)(host, signal).catch((error: unknown) => {
        const hint = `check the VPC's DNS settings and /etc/resolv.conf, and that apiServerEndpoint is what this prints: aws eks describe-cluster --name ${shellWord(cluster)} --query cluster.endpoint`;
        throw new DaemonError("EKS_ENDPOINT_UNRESOLVED", errorMessage(error), { hint });
      });
  const token = (await checkup.check("token", () => patiently(() => bearerToken(cluster, services, signal))))?.token;
  const errors: DaemonError[] = [];
  for (const address of addresses) {
    const peer = { server, address, caBundle, token, proxy, unreachable: endpointUnreachable(address, cluster) };
    const reply = await probe(`/api/v1/nodes/${encodeURIComponent(nodeName)}`, peer, exam).catch(classify);
    if (reply instanceof DaemonError) errors.push(reply);
    else {
      checkup.anyOf(
        "API endpoint",
        [
          `${host} answers ${proxy ? `through ${proxy.host}` : `at ${address}`}, with a certificate of the cluster's CA`,
        ],
        errors,
      );
      return token ? { login, peer, reply } : undefined;
    }
  }
  throw combine(errors);
}

async function explainCni(
  notReady: DaemonError,
  { nodeName, cluster }: EksLogin,
  peer: Peer,
  exam: Examination,
): Promise<DaemonError> {
  const { root } = exam.services;
  const configs = (await unlessMissing(readdir(await root.locate(CNI_CONFIGS)))) ?? [];
  const reply = await probe(
    `/api/v1/pods?fieldSelector=spec.nodeName%3D${encodeURIComponent(nodeName)}`,
    peer,
    exam,
  ).catch(() => undefined);
  const pods = Pods.safeParse(parseJson(reply?.body)).data?.items;
  const pod = pods?.find(({ metadata }) => /^(aws-node|cilium|calico-node)-\w{5}$/.test(metadata.name));
  const { phase, initContainerStatuses = [], containerStatuses = [] } = pod?.status ?? {};
  const unready = [...initContainerStatuses, ...containerStatuses].find(({ ready }) => !ready);
  const [state = "", { reason = state } = {}] = Object.entries(unready?.state ?? {})[0] ?? [];
  const logged = (await root.readTail(CNI_LOG, 8 * KiB).catch(() => ""))
    .split("\n")
    .findLast((line) => line.includes('"level":"error"'));
  const evidence = [
    `${CNI_CONFIGS} ${configs.length > 0 ? `holds ${configs.join(", ")}` : "is empty"}`,
    pod
      ? `the pod ${pod.metadata.name} is ${phase}${unready ? `, and its container ${unready.name} ${reason}` : ""}`
      : pods && "no pod of aws-node, Cilium or Calico is on this node",
    logged && `${CNI_LOG} says ${/"msg":"(.{1,300}?)"[,}]/.exec(logged)?.[1] ?? logged.slice(0, 300)}`,
    notReady.message,
  ];
  const hint =
    pods && !pod
      ? `install a CNI, or let its DaemonSet tolerate this node's taints; for the VPC's, run: aws eks create-addon --addon-name vpc-cni --cluster-name ${shellWord(cluster)}`
      : `check that its role has AmazonEKS_CNI_Policy, and that it reaches ECR and EC2; see: kubectl -n kube-system ${pod ? `describe pod ${pod.metadata.name}` : `get pods --field-selector spec.nodeName=${shellWord(nodeName)}`}`;
  return new DaemonError("CNI_NOT_STARTED", evidence.filter(Boolean).join("; "), { hint });
}
