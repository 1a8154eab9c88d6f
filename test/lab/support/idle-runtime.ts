import { tarGz, type Worker } from "@nodeboot/sandbox";
import type { Lab } from "./lab.ts";

const VERSION = '#!/bin/sh\n[ "$1" != --version ] || exec echo "$0 stand-in"\n';
const IDLE = `${VERSION}exec sleep infinity\n`;
const READY_AND_IDLE = `${VERSION}systemd-notify --ready\nexec sleep infinity\n`;

/** kubelet cannot run in a container. These stand-ins stay up, so that a restart of one shows as a new process. */
export function useIdleRuntime({ sandbox: { assets } }: Lab, worker: Worker): void {
  const replacements = {
    "/amd64/kubelet": IDLE,
    "/containerd-": tarGz({ "bin/containerd": READY_AND_IDLE, "bin/containerd-shim-runc-v2": IDLE }),
  };
  worker.configure(({ Assets }) => {
    for (const [name, content] of Object.entries(replacements)) {
      const { path, reference } = assets.add(assets.find(name).path, content);
      Assets.amd64 = Assets.amd64.map((listed) => (listed.endsWith(path) ? reference : listed));
    }
  });
}
