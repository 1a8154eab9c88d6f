import { usesApt } from "../../facts/distribution.ts";
import type { Contribution, PlanInput } from "../builder.ts";
import { file, GENERATED, PACKAGES_TASK } from "../make-task.ts";

const AUTOMATIC = { "Update-Package-Lists": 1, "Unattended-Upgrade": 1, AutocleanInterval: 7 };
const EXTERNAL = { Enable: 0 };

export function updatePolicy({ config, facts }: PlanInput): Contribution {
  if (!usesApt(facts.distribution)) return {};
  const automatic = config.UpdatePolicy !== "external";
  const lines = Object.entries(automatic ? AUTOMATIC : EXTERNAL).map(
    ([key, value]) => `APT::Periodic::${key} "${value}";\n`,
  );
  return {
    packages: automatic ? ["unattended-upgrades"] : [],
    tasks: [
      file("/etc/apt/apt.conf.d/20auto-upgrades", `// ${GENERATED}\n${lines.join("")}`, { after: [PACKAGES_TASK] }),
    ],
  };
}
