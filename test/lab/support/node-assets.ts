import { readFileSync } from "node:fs";
import type { NodeupConfig } from "@nodeboot/sandbox";
import { type Image, imageArchive } from "./image.ts";
import type { Lab } from "./lab.ts";
import { FORKY, run, TOOLS, UNPACKED } from "./tools.ts";

/** It prints its host name, then sleeps. */
export const POD_IMAGE = "lab.invalid/idle:1";

/** A file asset that gives pods addresses in 100.96.1.0/24, which only their own node can reach. */
export const POD_NETWORK = {
  name: "cni",
  path: "/etc/cni/net.d/10-lab.conflist",
  content: JSON.stringify({
    cniVersion: "1.0.0",
    name: "lab",
    plugins: [{ type: "bridge", isGateway: true, ipam: { type: "host-local", subnet: "100.96.1.0/24" } }],
  }),
};

// A process that ignored SIGTERM would hold up each shutdown.
const IDLE = `#!/bin/busybox sh
echo "running as $(/bin/busybox hostname)"
trap exit TERM
/bin/busybox sleep 1000000 &
wait
`;

/** The entry point is where kube-proxy's image has its own, so it can play that too. */
export const idleImage = (): Image => ({
  files: { "bin/": "", "bin/busybox": readFileSync("/bin/busybox"), "go-runner": IDLE },
  entrypoint: ["/go-runner"],
});

/** Serves real programs in the shape of their releases. Returns the edit that makes a config use them. `runtime` is the tree that has containerd. */
export async function offerRealAssets({ sandbox }: Lab, runtime = FORKY): Promise<(config: NodeupConfig) => void> {
  const { assets, directory } = sandbox;
  const archive = async (name: string, from: string, ...members: string[]) => {
    await run(
      "tar",
      "--create",
      "--use-compress-program=gzip -1",
      `--file=${directory}/${name}`,
      "-C",
      from,
      ...members,
    );
    return assets.addFile(`/real/${name}`, `${directory}/${name}`);
  };
  const versionOf = async (program: string) => /\d+\.\d+\.\d+/.exec(await run(program, "--version"))?.[0];
  const [kubelet, containerd] = [`${TOOLS}/bin/kubelet`, `${runtime}/usr/bin/containerd`];
  const [KubernetesVersion, version] = [await versionOf(kubelet), await versionOf(containerd)];
  const real = await Promise.all([
    assets.addFile("/real/kubelet", kubelet),
    assets.addFile("/real/runc.amd64", `${UNPACKED}/usr/sbin/runc`),
    archive("containerd.tar.gz", `${runtime}/usr`, "bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"),
    archive("cni-plugins.tgz", `${UNPACKED}/usr/lib/cni`, "./bridge", "./host-local", "./loopback"),
  ]);
  const image = assets.add("/real/idle.tar.gz", imageArchive(POD_IMAGE, idleImage()));

  return (config) => {
    // kubelet runs this one only for an image in ECR.
    const credentialProvider = config.Assets.amd64.filter((asset) => asset.includes("ecr-credential-provider"));
    config.Assets.amd64 = [...real.map(({ reference }) => reference), ...credentialProvider];
    config.images = { amd64: [{ sources: [image.url], hash: image.sha256 }] };
    config.KubernetesVersion = KubernetesVersion;
    // Debian's build looks for CNI plugins elsewhere than the release does.
    const configAdditions = { 'plugins."io.containerd.grpc.v1.cri".cni.bin_dir': "/opt/cni/bin" };
    config.containerdConfig = { logLevel: "info", version, sandboxImage: POD_IMAGE, configAdditions };
    config.KubeProxy = { ...config.KubeProxy, image: POD_IMAGE };
  };
}
