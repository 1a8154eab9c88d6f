import { VERSION } from "@nodeboot/daemon";
import type { Group, Uncovered } from "./groups.ts";
import type { Recipe } from "./recipes.ts";

export interface Verdict {
  readonly state: "current" | "stale" | "not-adopted";
  readonly reason: string;
}

export function judge({ ami: { baked, hasOnlyProtokube }, needs }: Group): Verdict {
  const stale = (reason: string): Verdict => ({ state: "stale", reason });
  const notAdopted = (reason: string): Verdict => ({ state: "not-adopted", reason });
  if (hasOnlyProtokube) return notAdopted("has protokube alone; the image below has nodeboot's nodeup too");
  if (!baked) return notAdopted("does not have the name of a nodeboot image");
  if (!baked.version) return stale("is from before nodeboot 0.2.0; if you gave it a source_ami, give that again");
  if (!baked.contents) return stale("was not baked from this command's variables, so its contents are not known");
  if (baked.contents !== needs.contents) return stale("has other programs or packages than the group needs");
  const isPrerelease = baked.version.startsWith(`${VERSION}-`);
  if (isPrerelease || baked.version.localeCompare(VERSION, "en", { numeric: true }) < 0)
    return stale(`has nodeboot ${baked.version}`);
  return { state: "current", reason: "has what the group needs" };
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function fullName({ cluster, name }: Group): string {
  return `${cluster}/${name}`;
}

export function renderText(recipes: readonly Recipe[], uncovered: readonly Uncovered[]): string {
  const groups = recipes.flatMap(({ groups }) => groups);
  const clusters = new Set(groups.map(({ cluster }) => cluster)).size;
  const stale = groups.filter((group) => judge(group).state === "stale").length;
  return [
    `${counted(recipes.length, "image")} for ${counted(groups.length, "group")} in ${counted(clusters, "cluster")}`,
    ...recipes.map(describeRecipe),
    uncovered.map(({ what, why }) => `Not covered: ${what}: ${why}`).join("\n"),
    `Groups with a stale image: ${stale}.${uncovered.length > 0 ? ` Not covered: ${uncovered.length}.` : ""}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

function describeRecipe({ name, from, groups, regions, pulledAtBoot, variablesFile }: Recipe): string {
  const { kubernetesVersion, kopsVersion } = from.needs;
  const rows = groups.map((group) => {
    const { state, reason } = judge(group);
    const note = group.needs.isHandedOver ? "; kOps's nodeup sets this group up on any image" : "";
    return `  ${state.padEnd(12)} ${fullName(group)}: ${group.ami.id} ${reason}${note}`;
  });
  const isBaked = groups.every((group) => judge(group).state === "current");
  const quoted = /^[\w/.-]+$/.test(variablesFile) ? variablesFile : `'${variablesFile.replaceAll("'", `'\\''`)}'`;
  return [
    `${name}: Kubernetes ${kubernetesVersion} and kOps ${kopsVersion}, in ${regions.join(", ")}`,
    ...rows,
    `  Baked from the config and user data of ${fullName(from)}.`,
    ...(pulledAtBoot.length > 0
      ? [`  Pulled at boot, unless you add them to \`images\`: ${pulledAtBoot.join(", ")}`]
      : []),
    ...(isBaked ? [] : [`  To bake it: packer build -var-file=${quoted} images`]),
  ].join("\n");
}

export function renderJson(recipes: readonly Recipe[], uncovered: readonly Uncovered[]): string {
  const images = recipes.map(({ name, from, groups, regions, pulledAtBoot, variablesFile }) => ({
    name,
    variablesFile,
    distribution: from.ami.distribution,
    arch: from.ami.arch,
    kubernetesVersion: from.needs.kubernetesVersion,
    kopsVersion: from.needs.kopsVersion,
    regions,
    bakedFrom: fullName(from),
    pulledAtBoot,
    groups: groups.map((group) => {
      const { cluster, name, region, ami, needs } = group;
      return { cluster, name, region, ami: ami.id, ...judge(group), handedOver: needs.isHandedOver };
    }),
  }));
  return JSON.stringify({ images, notCovered: uncovered }, null, 2);
}
