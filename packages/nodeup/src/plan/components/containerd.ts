import type { SettingTable } from "@nodeboot/kops";
import { executable, executables } from "../assets.ts";
import type { Contribution, PlanInput } from "../builder.ts";
import { joinWords } from "../render/command-line.ts";
import { renderEnvironment } from "../render/environment-file.ts";
import { renderFlags } from "../render/settings.ts";
import type { UnitFile } from "../render/unit-file.ts";
import { renderYaml } from "../render/yaml.ts";
import { linesFile, PACKAGES_TASK, unit, unitFile } from "../steps.ts";
import { renderContainerdConfig } from "./containerd-config.ts";

export const CONTAINERD_UNIT = "containerd.service";
const CONFIG_FILE = "/etc/containerd/config.toml";
const ENVIRONMENT_FILE = "/etc/sysconfig/containerd";

const FLAGS = {
  address: { type: "path", flag: "address" },
  logLevel: { type: "text", flag: "log-level" },
  root: { type: "path", flag: "root" },
  state: { type: "path", flag: "state" },
} as const satisfies SettingTable;

const SERVICE: UnitFile = {
  Unit: { Description: "containerd, the container runtime of this node", After: "network.target dbus.service" },
  Service: {
    Type: "notify",
    EnvironmentFile: [ENVIRONMENT_FILE, "/etc/environment"],
    ExecStartPre: { command: ["-/sbin/modprobe", "overlay"] },
    ExecStart: { command: ["/usr/bin/containerd", "-c", CONFIG_FILE, { wordsOf: "CONTAINERD_OPTS" }] },
    Restart: "always",
    RestartSec: 5,
    // Containers outlive a restart of the daemon.
    KillMode: "process",
    Delegate: "yes",
    OOMScoreAdjust: -999,
    LimitCORE: "infinity",
    LimitNOFILE: 1048576,
    LimitNPROC: "infinity",
    TasksMax: "infinity",
  },
  Install: { WantedBy: "multi-user.target" },
};

export function runtimeEndpoint({ config }: PlanInput): string {
  return `unix://${config.containerdConfig.address || "/run/containerd/containerd.sock"}`;
}

export function containerd(input: PlanInput): Contribution {
  const { containerdConfig: settings, packages = [] } = input.config;
  const inputs = [
    executables(input, "containerd", {
      members: "^(usr/local/)?bin/(containerd|ctr)[^/]*$",
      directory: "/usr/bin",
      required: ["containerd", "containerd-shim-runc-v2"],
    }),
    linesFile(CONFIG_FILE, [renderContainerdConfig(settings).trimEnd()]),
    linesFile(ENVIRONMENT_FILE, renderEnvironment({ CONTAINERD_OPTS: joinWords(renderFlags(FLAGS, settings)) })),
    unitFile(CONTAINERD_UNIT, SERVICE),
  ];
  // runc is started afresh for each container, so a new one needs no restart.
  const runc = executable(input, "runc", "/usr/sbin/runc");
  // containerd probes for optional tools only as it starts, and the operator's packages may bring one.
  const after = packages.length > 0 ? [runc.id, PACKAGES_TASK] : [runc.id];
  const service = unit(CONTAINERD_UNIT, { inputs, after });
  const crictl = linesFile("/etc/crictl.yaml", renderYaml({ "runtime-endpoint": runtimeEndpoint(input) }));
  return { tasks: [...inputs, runc, crictl, service], beforeKubelet: [service.id] };
}
