import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import type { Worker } from "@nodeboot/sandbox";
import { Container } from "./container.ts";
import { GuestRoot } from "./guest-root.ts";
import { digestOf } from "./image.ts";
import type { Lab } from "./lab.ts";
import { stageProvisioning } from "./provision.ts";
import { BASE_ROOT, run, TOOLS, UNPACKED } from "./tools.ts";
import { LAZY_GO } from "./vm.ts";

/** The real kube-apiserver, kube-controller-manager, kube-scheduler and etcd, where their own images have them. */
export const CONTROL_PLANE_IMAGE = "lab.invalid/control-plane:1";

const LIBRARIES = "lib/x86_64-linux-gnu";
const FILES = {
  "go-runner": `${TOOLS}/bin/kube-log-runner`,
  "usr/local/bin/kube-apiserver": `${TOOLS}/bin/kube-apiserver`,
  "usr/local/bin/kube-controller-manager": `${TOOLS}/bin/kube-controller-manager`,
  "usr/local/bin/kube-scheduler": `${TOOLS}/bin/kube-scheduler`,
  "usr/local/bin/etcd": `${UNPACKED}/usr/bin/etcd`,
  "lib64/ld-linux-x86-64.so.2": `${BASE_ROOT}/usr/${LIBRARIES}/ld-linux-x86-64.so.2`,
  [`${LIBRARIES}/libc.so.6`]: `${BASE_ROOT}/usr/${LIBRARIES}/libc.so.6`,
};
const STAGE = "/srv/control-plane-image";
const IMPORT = `containerd --log-level=error & containerd=$!
until ctr version >/dev/null 2>&1; do kill -0 $containerd; sleep 0.2; done
tar -C ${STAGE} -c manifest.json config.json layer.tar | ctr --namespace=k8s.io images import -
kill $containerd; wait; rm -r ${STAGE}`;

async function stageControlPlaneImage(folder: string): Promise<void> {
  mkdirSync(folder);
  for (const [path, source] of Object.entries(FILES)) cpSync(source, `${folder}/files/${path}`);
  await run("tar", "--create", `--file=${folder}/layer.tar`, "-C", `${folder}/files`, ".");
  const rootfs = { type: "layers", diff_ids: [digestOf(readFileSync(`${folder}/layer.tar`))] };
  writeFileSync(
    `${folder}/config.json`,
    JSON.stringify({ architecture: "amd64", os: "linux", config: { Env: [LAZY_GO] }, rootfs }),
  );
  const manifest = [{ Config: "config.json", RepoTags: [CONTROL_PLANE_IMAGE], Layers: ["layer.tar"] }];
  writeFileSync(`${folder}/manifest.json`, JSON.stringify(manifest));
}

/**
 * The layers of a machine image for every role, baked with this worker's config.
 * It also holds the control plane's container image, which an emulated processor would take minutes to unpack.
 */
export async function buildClusterImage(lab: Lab, worker: Worker): Promise<readonly string[]> {
  const root = await GuestRoot.create(lab, worker, { address: lab.spareAddress() });
  const provision = stageProvisioning(root, "any", {
    "nodeupconfig.yaml": lab.sandbox.state.configs.get(worker.group),
  });
  // Debian's containerd looks for CNI plugins here.
  symlinkSync("/opt/cni/bin", root.path("/usr/lib/cni"));
  const [builder] = await Promise.all([Container.boot(lab, root), stageControlPlaneImage(root.path(STAGE))]);
  await builder.sh(`${provision}\n${IMPORT}`);
  await builder.stop();
  return root.layers;
}
