import type { ContainerdConfig } from "@nodeboot/kops";
import { stringify } from "smol-toml";

/** config.toml. containerd 2 split the CRI plugin in two, and reads that layout as version 3. */
export function renderContainerdConfig({ version = "", sandboxImage }: ContainerdConfig): string {
  const runtime = {
    containerd: {
      default_runtime_name: "runc",
      runtimes: { runc: { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } } },
    },
  };
  if (Number.parseInt(version.replace(/^v/, "")) >= 2) {
    const images = sandboxImage ? { pinned_images: { sandbox: sandboxImage } } : undefined;
    return stringify({
      version: 3,
      plugins: { "io.containerd.cri.v1.images": images, "io.containerd.cri.v1.runtime": runtime },
    });
  }
  const cri = { sandbox_image: sandboxImage || undefined, ...runtime };
  return stringify({ version: 2, plugins: { "io.containerd.grpc.v1.cri": cri } });
}
