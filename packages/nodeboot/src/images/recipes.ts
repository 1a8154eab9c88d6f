import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { writeFileAtomic } from "@nodeboot/daemon";
import { unpackText } from "@nodeboot/kops";
import type { Group } from "./groups.ts";

/** One image to bake. */
export interface Recipe {
  readonly name: string;
  /** The group whose config and user data it is baked from. */
  readonly from: Group;
  readonly groups: readonly Group[];
  /** Where it is baked, and then where it is copied to. */
  readonly regions: readonly string[];
  /** Container images that some of its groups need, and that this bake leaves out. */
  readonly pulledAtBoot: readonly string[];
  readonly variablesFile: string;
}

/** Groups share an image when it would give each just the programs and packages that it installs anyway. */
export function chooseRecipes(groups: readonly Group[], out: string): Recipe[] {
  const byName = new Map<string, [Group, ...Group[]]>();
  for (const group of groups) {
    const { ami, needs } = group;
    const name = [ami.source?.id ?? ami.distribution, ami.arch, needs.contents].join("-");
    byName.set(name, [...(byName.get(name) ?? []), group] as [Group, ...Group[]]);
  }
  return [...byName].map(([name, sharing]) => {
    const from = mostTypical(sharing);
    const wanted = new Set(sharing.flatMap(({ needs }) => needs.containerImages));
    const regions = [...new Set([from.ami.source?.region ?? from.region, ...sharing.map(({ region }) => region)])];
    // A run for other clusters must not overwrite these files with other regions or another config.
    const variant = createHash("sha256")
      .update([from.cluster, from.name, ...regions].join(" "))
      .digest("hex")
      .slice(0, 6);
    return {
      name,
      from,
      groups: sharing,
      regions,
      pulledAtBoot: [...wanted].filter((image) => !from.needs.containerImages.includes(image)).sort(),
      variablesFile: resolve(out, `${name}-${variant}`, "variables.pkrvars.json"),
    };
  });
}

/** Of the groups that download from where most do, the one with the most container images, which is a control plane. */
function mostTypical(groups: readonly [Group, ...Group[]]): Group {
  const users = new Map<string, number>();
  for (const { needs } of groups) users.set(needs.sources, (users.get(needs.sources) ?? 0) + 1);
  const lead = ({ needs: a }: Group, { needs: b }: Group): number =>
    (users.get(a.sources) ?? 0) - (users.get(b.sources) ?? 0) || a.containerImages.length - b.containerImages.length;
  return groups.reduce((best, group) => (lead(group, best) > 0 ? group : best));
}

/** Only their owner can read the files, since a config or user data may hold passwords. */
export async function writeRecipe({ from, regions, variablesFile }: Recipe): Promise<void> {
  const { ami, inputs, needs } = from;
  const [region, ...others] = regions;
  const variables = {
    distribution: ami.distribution,
    arch: ami.arch,
    source_ami: ami.source?.id,
    root_device_name: ami.source?.rootDevice,
    region,
    ami_regions: others,
    nodeup_config: resolve(variablesFile, "../nodeupconfig.yaml"),
    user_data: resolve(variablesFile, "../user-data"),
    kops_version: needs.kopsVersion,
    contents: needs.contents,
  };
  const attributes = { mode: 0o600 };
  await writeFileAtomic(variables.nodeup_config, inputs.config, attributes);
  // Packer reads only text.
  await writeFileAtomic(variables.user_data, unpackText(inputs.userData), attributes);
  await writeFileAtomic(variablesFile, `${JSON.stringify(variables, null, 2)}\n`, attributes);
}
