import { layoutOf } from "../../facts/layout.ts";
import { executables, hasAsset } from "../assets.ts";
import type { Contribution, PlanInput } from "../builder.ts";

const TOOLS = [
  { name: "crictl", setting: "installCriCtl" },
  { name: "nerdctl", setting: "installNerdCtl" },
] as const;

/** As in kOps, a listed tool is installed; with skipInstall, only one that was also asked for. */
export function containerTools(input: PlanInput): Contribution {
  const settings = input.config.containerdConfig;
  const tasks = TOOLS.filter(
    ({ name, setting }) => hasAsset(input, name) && (settings[setting] || !settings.skipInstall),
  ).map(({ name }) =>
    executables(input, name, {
      members: `^${name}$`,
      directory: layoutOf(input.facts.distribution).tools,
      required: [name],
    }),
  );
  const notes = TOOLS.filter(({ name, setting }) => settings[setting] && !hasAsset(input, name)).map(
    ({ name, setting }) => `containerdConfig.${setting} has no effect, as in kOps: Assets lists no ${name}`,
  );
  return { tasks, notes };
}
