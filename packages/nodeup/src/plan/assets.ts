import { posix } from "node:path";
import { DaemonError } from "@nodeboot/daemon";
import { type Asset, parseAsset } from "@nodeboot/kops";
import type { PlanInput } from "./builder.ts";
import { fileId } from "./steps.ts";
import type { ArchiveTask, AssetSource, Task } from "./task.ts";

export type AssetRole =
  "kubelet" | "kubectl" | "ecr-credential-provider" | "runc" | "crictl" | "nerdctl" | "containerd" | "cni-plugins";

const ARCHIVE = /\.(tar\.gz|tgz)$/i;
/** The first match counts. The CNI plugins come last because a custom build of them may have any name. */
const ROLES: readonly [AssetRole, RegExp][] = [
  ["kubelet", /^kubelet$/],
  ["kubectl", /^kubectl$/],
  ["ecr-credential-provider", /^ecr-credential-provider-linux-/],
  ["runc", /^runc\.(amd64|arm64)$/],
  ["crictl", /^crictl-/],
  ["nerdctl", /^nerdctl-/],
  ["containerd", /containerd.*\.(tar\.gz|tgz)$/i],
  ["cni-plugins", ARCHIVE],
];

/** This architecture's assets. kOps looks inside each; a plan is made before any download, so it goes by name. */
export function listAssets({ config, facts }: PlanInput): (Asset & { readonly role: AssetRole | undefined })[] {
  const { urlAmd64, urlArm64 } = config.containerdConfig.packages ?? {};
  const customContainerd = posix.basename((facts.arch === "amd64" ? urlAmd64 : urlArm64) ?? "");
  return (config.Assets[facts.arch] ?? [])
    .flatMap((entry) => parseAsset(entry) ?? [])
    .map((asset) => {
      const isCustom = asset.name === customContainerd && ARCHIVE.test(asset.name);
      return { ...asset, role: isCustom ? "containerd" : ROLES.find(([, pattern]) => pattern.test(asset.name))?.[0] };
    });
}

export function executable(input: PlanInput, role: AssetRole, path: string): Task {
  return { id: fileId(path), kind: "asset", source: sourceOf(input, role), path, mode: 0o755, after: [] };
}

export function executables(
  input: PlanInput,
  role: AssetRole,
  contents: Pick<ArchiveTask, "members" | "directory" | "required">,
): Task {
  return { id: `Archive/${role}`, kind: "archive", source: sourceOf(input, role), ...contents, mode: 0o755, after: [] };
}

function sourceOf(input: PlanInput, role: AssetRole): AssetSource {
  const found = listAssets(input).filter((asset) => asset.role === role);
  const [asset] = found;
  if (found.length === 1 && asset?.sha256) return { sha256: asset.sha256, urls: asset.urls };
  const fault =
    found.length === 1 ? `lists ${role} without a SHA-256 hash` : `must list one ${role}, and lists ${found.length}`;
  throw new DaemonError("ASSET_UNUSABLE", `Assets.${input.facts.arch} ${fault}`, {
    retryable: false,
    hint: "check that the instance type suits the image, and any custom package URLs and hashes in the cluster spec",
  });
}
