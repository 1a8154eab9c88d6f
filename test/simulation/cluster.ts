import { createHash, generateKeyPairSync } from "node:crypto";
import { Authority, tarGz } from "@nodeboot/sandbox";

export const DAY_MS = 86_400_000;
export const YEAR_MS = 365 * DAY_MS;
export const EPOCH = Date.UTC(2026, 0, 1);
/** Certificates expire at the end of one of these years, so that all can be signed beforehand. */
export const YEARS = 3;
export const INSTANCE = "i-0123456789abcdef0";
const SUBJECTS = { kubelet: `system:node:${INSTANCE}`, "kubelet-server": INSTANCE, "kube-proxy": "system:kube-proxy" };
const KEYS = 5;

const sha256 = (content, encoding) => createHash("sha256").update(content).digest(encoding);
const hook = (name, word) => ({ name, manifest: `Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/echo ${word}` });
const fileAsset = (name, content) => ({ name, path: `/etc/site/${name}`, content });

/** Each pair differs in some of the things that need a restart, and agrees in others. */
const VARIANTS = [
  { kubelet: 1, containerd: 1, maxPods: 50, proxyLog: 2, hooks: [hook("tune", "a")], files: [fileAsset("motd", "a")] },
  { kubelet: 2, containerd: 1, maxPods: 60, proxyLog: 2, hooks: [hook("tune", "b")], files: [fileAsset("motd", "b")] },
  { kubelet: 1, containerd: 2, maxPods: 50, proxyLog: 4, hooks: [], files: [], packages: ["nfs-common"] },
  { kubelet: 2, containerd: 2, maxPods: 70, proxyLog: 2, hooks: [hook("scan", "a")], files: [fileAsset("keys", "a")] },
];

function nodeupConfig({ kubelet, containerd, maxPods, proxyLog, hooks, files, packages }, offer) {
  const programs = ["containerd", "containerd-shim-runc-v2"].map((name) => [`bin/${name}`, `${name} ${containerd}`]);
  return {
    ClusterName: "shop.test",
    KubernetesVersion: `1.35.${kubelet}`,
    Assets: {
      amd64: [
        offer(`${kubelet}/kubelet`, `kubelet ${kubelet}`),
        offer("ecr-credential-provider-linux-amd64", "provider"),
        offer(`containerd-2.1.${containerd}-linux-amd64.tar.gz`, tarGz(Object.fromEntries(programs))),
        offer("runc.amd64", "runc"),
      ],
    },
    KeypairIDs: { "kubernetes-ca": "42" },
    EnableLifecycleHook: true,
    Hooks: [hooks],
    FileAssets: files,
    packages,
    KubeletConfig: { podManifestPath: "/etc/kubernetes/manifests", maxPods },
    KubeProxy: { image: "registry.test/kube-proxy:v1.35.1", cpuRequest: "50m", logLevel: proxyLog },
    containerdConfig: { version: `2.1.${containerd}`, sandboxImage: `registry.test/pause:${containerd}` },
  };
}

/** What all histories share: the configs, their downloads, the keys and the certificates. */
export async function makeCluster() {
  const authority = await Authority.create();
  const downloads = new Map();
  const offer = (name, content) => {
    downloads.set(`/${name}`, content);
    return `${sha256(content, "hex")}@http://mirror.test/${name}`;
  };
  const configs = VARIANTS.map((variant) => {
    const text = JSON.stringify(nodeupConfig(variant, offer));
    const boot = JSON.stringify({
      CloudProvider: "aws",
      ClusterName: "shop.test",
      InstanceGroupName: "nodes",
      InstanceGroupRole: "Node",
      NodeupConfigHash: sha256(text, "base64"),
      ConfigServer: { servers: ["https://127.0.0.1:3988/"], CACertificates: authority.certificate },
    });
    return { text, boot };
  });

  const keys = [];
  const certificates = new Map();
  while (keys.length < KEYS) {
    const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    const pem = publicKey.export({ type: "spki", format: "pem" });
    keys.push({ publicKey: pem, privateKey: privateKey.export({ type: "pkcs8", format: "pem" }) });
    for (const [name, commonName] of Object.entries(SUBJECTS)) {
      for (let year = 1; year <= YEARS; year++) {
        const request = { commonName, usage: "client", now: EPOCH, lifetimeMs: year * YEAR_MS };
        certificates.set(`${name} ${year} ${pem}`, await authority.issue(publicKey, request));
      }
    }
  }
  const issue = (name, publicKey, now) => {
    const year = Math.ceil((now - EPOCH + 60 * DAY_MS) / YEAR_MS);
    return certificates.get(`${name} ${year} ${publicKey.replaceAll("RSA PUBLIC", "PUBLIC")}`);
  };
  return { configs, downloads, keys, issue };
}
