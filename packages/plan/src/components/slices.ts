import { firstOfEach, isUnitName } from "@nodeboot/kops";
import type { Contribution, PlanInput } from "../builder.ts";
import { unitFile } from "../make-task.ts";
import type { UnitFile } from "../render/unit-file.ts";
import type { Task } from "../task.ts";

const FIELDS = ["kubeletCgroups", "runtimeCgroups", "systemCgroups"] as const;

type Field = (typeof FIELDS)[number];

/** A slice starts with the first unit in it, so it needs only a file. */
export function slices(input: PlanInput): Contribution {
  const files = FIELDS.flatMap((field) => sliceFile(input, field));
  const notes = FIELDS.filter((field) => cgroupOf(input, field) && !sliceName(cgroupOf(input, field))).map(
    (field) => `KubeletConfig.${field} goes to kubelet but gets no slice, because systemd allows no such name`,
  );
  return { tasks: firstOfEach(files, ({ id }) => id), notes };
}

export function sliceFile(input: PlanInput, field: Field): Task[] {
  const name = sliceName(cgroupOf(input, field));
  return name ? [unitFile(input, name, { Unit: { DefaultDependencies: "no", Before: "slices.target" } })] : [];
}

export function inSlice(definition: UnitFile, input: PlanInput, field: Field): UnitFile {
  const Slice = sliceName(cgroupOf(input, field));
  return Slice ? { ...definition, Service: { ...definition.Service, Slice } } : definition;
}

function cgroupOf({ config: { KubeletConfig }, release }: PlanInput, field: Field): string | undefined {
  return release.slicesForEveryDriver || KubeletConfig.cgroupDriver === "systemd" ? KubeletConfig[field] : undefined;
}

function sliceName(cgroup = ""): string | undefined {
  const name = `${cgroup.split("/").filter(Boolean).join("/")}.slice`;
  return isUnitName(name) ? name : undefined;
}
