import { DaemonError } from "@nodeboot/daemon";
import { firstOfEach, parseAsset, type SideloadedImage } from "@nodeboot/kops";
import type { Contribution, PlanInput } from "../builder.ts";
import { CONTAINERD_UNIT, unitId } from "../make-task.ts";
import type { Task } from "../task.ts";

/** Archives to side-load, and what a warm pool pulls so that the instance later joins quickly. */
export function images({ config, facts }: PlanInput): Contribution {
  const { address } = config.containerdConfig;
  const runtime = unitId(CONTAINERD_UNIT);
  const sideloaded = (config.images?.[facts.arch] ?? []).flatMap((image, index): Task[] => {
    const { name, ...source } = archiveOf(image, `images.${facts.arch}[${index}]`);
    const label = `${name}@${source.sha256.slice(0, 12)}`;
    return [
      { id: `Download/${label}`, kind: "download", source, after: [] },
      { id: `SideloadImage/${label}`, kind: "image", source, address, after: [`Download/${label}`, runtime] },
    ];
  });
  const pulled = (facts.warming ? (config.warmPoolImages ?? []) : []).map((reference): Task => ({
    id: `PullImage/${reference}`,
    kind: "image",
    reference,
    address,
    after: [runtime],
  }));
  return { tasks: firstOfEach([...sideloaded, ...pulled], ({ id }) => id) };
}

function archiveOf(
  { hash = "", sources = [] }: SideloadedImage,
  path: string,
): { name: string; sha256: string; urls: readonly string[] } {
  const asset = parseAsset(`${hash}@${sources.join(",")}`);
  if (asset?.sha256) return { ...asset, sha256: asset.sha256 };
  throw new DaemonError("ASSET_UNUSABLE", `${path} needs a SHA-256 hash and HTTP, HTTPS or S3 sources`, {
    retryable: false,
    hint: "check the build that kubernetesVersion names, and run kops update cluster",
  });
}
