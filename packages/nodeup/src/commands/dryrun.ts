import type { Runtime } from "@nodeboot/daemon";
import { runJob } from "../executor/executor.ts";
import { checkGraph } from "../executor/graph.ts";
import { graphOf } from "../host/apply.ts";
import { type Change, previewTasks } from "../host/preview.ts";
import { readBootConfig } from "../join/config-files.ts";
import { planChangeover } from "../join/leftovers.ts";
import { WARM_POOL_HOOK } from "../join/lifecycle.ts";
import { prepare } from "../join/prepare.ts";
import type { World } from "../join/world.ts";
import { DEFAULT_CONF, type Options } from "../options.ts";
import { KeyPool } from "../pki/keys.ts";
import type { Task } from "../plan/task.ts";
import { UNOBSERVED } from "../status/progress.ts";

/** Asks the controller for the config, and for nothing else. */
export async function dryRun(options: Options, world: World, { print, signal }: Runtime): Promise<void> {
  const executor = { ...world, observer: UNOBSERVED, timeoutMs: options["task-timeout"] };
  const boot = await readBootConfig(options.conf ?? (await world.root.locate(DEFAULT_CONF)), world.log);
  const { planned } = await prepare(boot, { world, executor, arch: options.arch, keys: new KeyPool(), signal }, false);
  if (!planned) {
    const adopted = "The node is Ready, so the controller serves it no config. It would be left as it is.";
    return print(options.output === "json" ? asJson([], [], [adopted]) : adopted);
  }
  const { plan, certificates, config } = planned;
  const { tasks, harmless } = await planChangeover(plan, world, signal);
  checkGraph(await graphOf(tasks, world.root));
  const previewer = { ...world, certificates, harmless, showContent: options["show-content"] };
  const changes = await runJob(
    { id: "Preview", after: [], run: ({ signal }) => previewTasks(tasks, { ...previewer, signal }) },
    executor,
    signal,
  );
  const notes = [
    ...plan.notes,
    ...(config.EnableLifecycleHook
      ? [`lifecycle hook ${WARM_POOL_HOOK} is completed at the end, if it is waiting`]
      : []),
  ];
  print(options.output === "json" ? asJson(tasks, changes, notes) : asText(tasks, changes, notes));
}

function asJson(tasks: readonly Task[], changes: readonly Change[], notes: readonly string[]): string {
  const units = tasks.flatMap((task) =>
    task.kind === "unit" ? [[task.name, { enabled: task.enabled, running: task.running }] as const] : [],
  );
  const packages = tasks.flatMap((task) => (task.kind === "packages" ? task.names : []));
  const graph = tasks.map(({ id, kind, after }) => ({ id, kind, after }));
  return JSON.stringify({ units: Object.fromEntries(units), packages, changes, notes, tasks: graph }, null, 2);
}

function asText(tasks: readonly Task[], changes: readonly Change[], notes: readonly string[]): string {
  const [made, skipped] = [changes.filter((change) => !change.skipped), changes.filter((change) => change.skipped)];
  const section = (title: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? [`\n${title}`, ...lines.map((line) => `  ${line}`)] : [];
  return [
    ...made.map(({ summary, diff }) => (diff ? `${summary}\n${diff.replace(/^/gm, "    ")}` : summary)),
    ...section(
      "Skipped under --root:",
      skipped.map(({ summary }) => summary),
    ),
    ...section("Notes:", notes),
    `\n${made.length} of ${tasks.length} tasks would change this machine.`,
  ].join("\n");
}
