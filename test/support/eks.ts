import type { Sandbox } from "@nodeboot/sandbox";
import { verifySignature } from "../../packages/sandbox/src/cloud/sigv4.ts";

export const CLUSTER = "shop";

/** As aws-iam-authenticator, and STS behind it: the session that signed this token for this cluster, if one did. */
export function sessionOf({ cloud }: Sandbox, token: string, cluster = CLUSTER) {
  const encoded = /^k8s-aws-v1\.([\w-]{1,4085})$/.exec(token)?.[1];
  const url = URL.parse(Buffer.from(encoded ?? "", "base64url").toString());
  if (url?.origin !== `https://sts.${cloud.region}.${cloud.partition.dnsSuffix}` || url.pathname !== "/")
    return undefined;
  const query = url.searchParams;
  const given = (name: string) => query.get(`X-Amz-${name}`);
  if (query.get("Action") !== "GetCallerIdentity" || given("SignedHeaders") !== "host;x-k8s-aws-id") return undefined;
  const headers = {
    authorization: `${given("Algorithm")} Credential=${given("Credential")}, SignedHeaders=${given("SignedHeaders")}, Signature=${given("Signature")}`,
    host: url.host,
    "x-amz-date": given("Date"),
    "x-amz-security-token": given("Security-Token"),
    "x-k8s-aws-id": cluster,
  };
  query.delete("X-Amz-Signature");
  const request = { method: "GET", path: "/", query, headers, body: Buffer.alloc(0) };
  const session = verifySignature(cloud, request, { service: "sts", region: cloud.region, now: cloud.now() });
  return "reason" in session ? undefined : session;
}

export function nodeConfig(server: string, ca: string, spec = {}): string {
  const cluster = { name: CLUSTER, apiServerEndpoint: server, certificateAuthority: btoa(ca), cidr: "100.64.0.0/13" };
  return JSON.stringify({ apiVersion: "node.eks.aws/v1alpha1", kind: "NodeConfig", spec: { cluster, ...spec } });
}

/** The files of nodeadm's that decide a join, by path. */
export function nodeadmFiles({ server, ca, flags, command = ["aws", "eks", "get-token"], cluster = CLUSTER }) {
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1beta1",
    command: command[0],
    args: [...command.slice(1), "--cluster-name", cluster],
  };
  return {
    "/etc/eks/nodeadm.d/README": "",
    "/etc/eks/kubelet-version.txt": "Kubernetes v1.34.1-eks\n",
    "/etc/eks/kubelet/environment": `NODEADM_KUBELET_ARGS=${flags.join(" ")}`,
    "/etc/kubernetes/pki/ca.crt": ca,
    "/var/lib/kubelet/kubeconfig": JSON.stringify({
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "it", cluster: { server, "certificate-authority": "/etc/kubernetes/pki/ca.crt" } }],
      users: [{ name: "it", user: { exec } }],
      contexts: [{ name: "it", context: { cluster: "it", user: "it" } }],
      "current-context": "it",
    }),
  };
}
