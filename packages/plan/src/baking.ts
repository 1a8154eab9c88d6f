import { type Capabilities, effectiveHooks, type NodeupConfig } from "@nodeboot/kops";
import { buildPlan, type Plan } from "./assemble.ts";
import { fullReference } from "./components/hooks.ts";
import { kubectl } from "./components/kubectl.ts";
import { podImages, withLogins } from "./components/pod-images.ts";
import type { Distribution } from "./distribution.ts";
import { type Arch, factsOfImage } from "./facts.ts";
import { ids } from "./make-task.ts";
import { isPackageSource } from "./order.ts";
import { specOf } from "./spec.ts";
import { imageFor } from "./static-pod.ts";
import type { Task, WantedImage } from "./task.ts";

const BAKED: readonly Task["kind"][] = ["asset", "archive", "download", "packages"];

export function planForImage(
  config: NodeupConfig,
  release: Capabilities,
  arch: Arch,
  distribution: Distribution,
): Plan {
  // What the state store holds is never baked, so a node's own part is planned as a worker's would be.
  const asWorker = { ...config, APIServerConfig: undefined, ControlPlaneConfig: undefined };
  // The instance does not exist yet. Nothing that depends on it is baked.
  return buildPlan({ ...specOf(asWorker), release, facts: factsOfImage(arch, distribution) });
}

/** The tasks that are the same on every instance. A role that serves the API also gets kubectl. */
export function bakedTasks(plan: Plan, servesApi: boolean): Task[] {
  const tasks = [...plan.tasks, ...(servesApi ? (kubectl(plan.input).tasks ?? []) : [])];
  const kept = tasks.filter(
    (task) =>
      BAKED.includes(task.kind) || (task.kind === "file" && isPackageSource(task.path) && task.after.length === 0),
  );
  const keptIds = new Set(ids(kept));
  return kept.map((task) => ({ ...task, after: task.after.filter((id) => keptIds.has(id)) }));
}

/** Every image that the config lets us foresee. Side-loaded ones are baked as their archives. */
export function imagesToBake({ input, tasks }: Plan, config: NodeupConfig, named: readonly string[]): WantedImage[] {
  const { KubeControllerManager, KubeScheduler } = config.ControlPlaneConfig ?? {};
  const components = [config.APIServerConfig?.KubeAPIServer, KubeControllerManager, KubeScheduler].flatMap(
    (settings) => (settings?.image ? imageFor(input, settings.image, "image") : []),
  );
  const ofHooks = effectiveHooks(config).flatMap(({ enabled, execContainer }) =>
    enabled !== false && execContainer?.image?.trim() ? fullReference(execContainer.image.trim()) : [],
  );
  const forWarmPool = config.warmPoolImages ?? [];
  return withLogins(input, [...podImages(input, tasks), ...components, ...forWarmPool, ...ofHooks, ...named]);
}
