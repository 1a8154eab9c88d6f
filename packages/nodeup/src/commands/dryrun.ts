import type { Runtime } from "@nodeboot/daemon";
import { checkGraph } from "../executor/graph.ts";
import { pathsOf } from "../host/apply.ts";
import { readBootConfig } from "../join/config-files.ts";
import { prepare } from "../join/prepare.ts";
import type { World } from "../join/world.ts";
import { DEFAULT_CONF, type Options } from "../options.ts";
import { KeyPool } from "../pki/keys.ts";

export async function dryRun(options: Options, world: World, { print, signal }: Runtime): Promise<void> {
  const observer = { started: () => {}, finished: () => {}, failed: () => {} };
  const executor = { ...world, observer, timeoutMs: options["task-timeout"] };
  const boot = await readBootConfig(options.conf ?? (await world.root.locate(DEFAULT_CONF)), world.log);
  const { planned } = await prepare(boot, { world, executor, arch: options.arch, keys: new KeyPool(), signal }, false);
  const tasks = planned?.plan.tasks ?? [];
  checkGraph(tasks.map((task) => ({ ...task, writes: pathsOf(task) })));
  if (options.output === "text") return print(tasks.map(({ id }) => id).join("\n"));
  const units = tasks.flatMap((task) =>
    task.kind === "unit" ? [[task.name, { enabled: task.enabled, running: task.running }] as const] : [],
  );
  const packages = tasks.flatMap((task) => (task.kind === "packages" ? task.names : []));
  print(
    JSON.stringify(
      { units: Object.fromEntries(units), packages, tasks: tasks.map(({ id, kind, after }) => ({ id, kind, after })) },
      null,
      2,
    ),
  );
}
