import { firstOfEach, isUnitName } from "@nodeboot/kops";
import type { Contribution, PlanInput } from "../builder.ts";
import { unitFile } from "../make-task.ts";
import type { UnitFile } from "../render/unit-file.ts";
import type { Task } from "../task.ts";

const FIELDS = ["kubeletCgroups", "runtimeCgroups", "systemCgroups"] as const;

/** A slice starts with the first unit in it, so it needs only a file. */
export function slices({ config: { KubeletConfig } }: PlanInput): Contribution {
  const files = FIELDS.flatMap((field) => sliceFile(KubeletConfig[field]));
  const notes = FIELDS.filter((field) => KubeletConfig[field] && !sliceName(KubeletConfig[field])).map(
    (field) => `KubeletConfig.${field} goes to kubelet but gets no slice, because systemd allows no such name`,
  );
  return { tasks: firstOfEach(files, ({ id }) => id), notes };
}

export function sliceFile(cgroup: string | undefined): Task[] {
  const name = sliceName(cgroup);
  return name ? [unitFile(name, { Unit: { DefaultDependencies: "no", Before: "slices.target" } })] : [];
}

export function inSlice(definition: UnitFile, cgroup: string | undefined): UnitFile {
  const Slice = sliceName(cgroup);
  return Slice ? { ...definition, Service: { ...definition.Service, Slice } } : definition;
}

function sliceName(cgroup = ""): string | undefined {
  const name = `${cgroup.split("/").filter(Boolean).join("/")}.slice`;
  return isUnitName(name) ? name : undefined;
}
