import { createHash } from "node:crypto";
import { SILENT_LOG } from "@nodeboot/daemon";
import {
  capabilitiesOf,
  configHash,
  parseBootConfig,
  parseNodeupConfig,
  parseUserData,
  type Role,
  versionInUserData,
} from "@nodeboot/kops";
import {
  accepting,
  bakedTasks,
  imagesToBake,
  offSwitchIn,
  pauseImage,
  planForImage,
  requireRelease,
  roleRefusals,
  type Task,
} from "@nodeboot/plan";
import type { Ami } from "./ami.ts";
import { BASES } from "./bases.ts";

export interface BakeInputs {
  readonly config: Buffer;
  readonly userData: Buffer;
}

/** What a bake from one group's inputs would put into an image. */
export interface Needs {
  /** The same for any two groups that get the same programs and packages, and so can share an image. */
  readonly contents: string;
  /** These only save time. A node pulls any that its image lacks. */
  readonly containerImages: readonly string[];
  /** Where the programs and the pause image come from. A bake needs access to these. */
  readonly sources: string;
  readonly kubernetesVersion: string;
  readonly kopsVersion: string;
  /** Whether kOps's nodeup would set the group up even on such an image. */
  readonly isHandedOver: boolean;
}

/** It plans as `nodeup bake` does, and throws where that would refuse. */
export async function needsOf(inputs: BakeInputs, role: Role, { arch, distribution }: Ami): Promise<Needs> {
  const [userData, hash] = [await parseUserData(inputs.userData), configHash(inputs.config)];
  const boot = parseBootConfig(userData.bootConfig ?? "");
  const kopsNodeup = userData.nodeup[arch]?.sha256;
  if (!boot.ok || !kopsNodeup) throw new Error(`its user data is not kOps's, or names no nodeup for ${arch}`);
  if (boot.value.NodeupConfigHash !== hash)
    throw new Error("its user data is for another config than the store's; finish `kops update cluster --yes`");

  const config = accepting(SILENT_LOG)(parseNodeupConfig(inputs.config.toString()), "its nodeupconfig.yaml");
  const version = versionInUserData(userData, hash);
  const { name } = requireRelease(config, { userData: version }, SILENT_LOG);
  const release = capabilitiesOf(name);
  const plan = planForImage(config, release, arch, BASES[distribution]);
  const tasks = bakedTasks(plan, false);
  const urls = tasks.flatMap((task) => (task.kind === "asset" || task.kind === "archive" ? task.source.urls : []));
  const installed = new Set(tasks.flatMap(whatItInstalls));
  return {
    contents: sha256([distribution, arch, kopsNodeup, ...[...installed].sort()].join("\n")).slice(0, 16),
    containerImages: imagesToBake(plan, config, []).map(({ reference }) => reference),
    sources: [...urls, pauseImage(plan.input)].join(" "),
    kubernetesVersion: config.KubernetesVersion.replace(/^v/, ""),
    kopsVersion: version ?? name,
    isHandedOver: roleRefusals(role, release).length > 0 || offSwitchIn(config) !== undefined,
  };
}

/** Images in use carry a hash of these lines, so a change to their form would make them all stale. */
function whatItInstalls(task: Task): string[] {
  switch (task.kind) {
    case "asset":
      return [`${task.path} ${task.source.sha256}`];
    case "archive":
      return [`${task.directory} ${task.source.sha256} ${task.except?.join() ?? ""}`];
    case "packages":
      return task.names.map((name) => `package ${name}`);
    case "file":
      return [`${task.path} ${sha256(task.content)}`];
    default:
      return [];
  }
}

function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}
