import { isRelease } from "../../facts/distribution.ts";
import type { Contribution, PlanInput } from "../builder.ts";
import { KUBELET_UNIT, NETWORKD_UNIT } from "../order.ts";
import { renderUnit } from "../render/unit-file.ts";
import { renderYaml } from "../render/yaml.ts";
import { ids, linesFile, unit, unitFile } from "../steps.ts";
import type { Task } from "../task.ts";

export function cilium({ config, facts }: PlanInput): Contribution {
  if (!config.Networking.cilium) return {};
  const tasks = [
    // Where systemd has mounted this itself, it refuses a unit for it.
    ...(facts.bpfMounted ? [] : mount("sys-fs-bpf.mount", { What: "bpffs", Where: "/sys/fs/bpf", Type: "bpf" })),
    ...mount("run-cilium-cgroupv2.mount", { What: "cgroup2", Where: "/run/cilium/cgroupv2", Type: "cgroup2" }),
    ...keepForeignRoutes(),
  ];
  if (isRelease(facts.distribution, "ubuntu", 24.04) || isRelease(facts.distribution, "debian", 12)) {
    tasks.push(ignoreHotplug());
  }
  return { tasks, beforeKubelet: ids(tasks) };
}

/** The unit has no triggers: a restart would unmount the file system under a running Cilium. */
function mount(name: string, settings: { What: string; Where: string; Type: string }): Task[] {
  const definition = unitFile(name, {
    Unit: {
      Description: `The ${settings.Type} file system for Cilium`,
      DefaultDependencies: "no",
      Before: `local-fs.target umount.target ${KUBELET_UNIT}`,
    },
    Mount: settings,
    Install: { WantedBy: "multi-user.target" },
  });
  return [definition, unit(name, { after: [definition.id] })];
}

/** By default networkd deletes routes and rules that it did not make, and so those of pods. */
function keepForeignRoutes(): Task[] {
  const dropIn = linesFile(
    "/usr/lib/systemd/networkd.conf.d/40-disable-manage-foreign-routes.conf",
    renderUnit({ Network: { ManageForeignRoutes: "no", ManageForeignRoutingPolicyRules: "no" } }),
  );
  return [dropIn, unit(NETWORKD_UNIT, { enabled: undefined, inputs: [dropIn] })];
}

/** Otherwise cloud-init configures the network anew whenever an interface is attached. */
function ignoreHotplug(): Task {
  const settings = { updates: { network: { when: ["boot-new-instance"] } } };
  return linesFile("/etc/cloud/cloud.cfg.d/99-disable-network-hotplug.cfg", renderYaml(settings));
}
