import { rm } from "node:fs/promises";
import { DaemonError, errorCode, errorMessage, withScope, writeFileAtomic } from "@nodeboot/daemon";
import { effectiveHooks, fullImageName, type NodeupConfig } from "@nodeboot/kops";
import type { Plan } from "@nodeboot/plan/assemble.ts";
import { CONFIG_FILE, pauseImage } from "@nodeboot/plan/components/containerd-config.ts";
import { runtimeRoot, runtimeSocket } from "@nodeboot/plan/components/containerd.ts";
import { fullReference } from "@nodeboot/plan/components/hooks.ts";
import { podImages, withLogins } from "@nodeboot/plan/components/pod-images.ts";
import { BAKED_IMAGES, BAKED_MARKER, RUN_DIRECTORY } from "@nodeboot/plan/paths.ts";
import { imageFor } from "@nodeboot/plan/static-pod.ts";
import type { WantedImage } from "@nodeboot/plan/task.ts";
import { pinCommand } from "../apply/handlers/pod-images.ts";
import { type Puller, pullImage, reachImages } from "../apply/pull.ts";
import { CriImages } from "../system/cri.ts";
import { type Argv, commandFailure, mustRun } from "../system/exec.ts";
import type { Services } from "../system/services.ts";
import { copyImages } from "./bake-copy.ts";

export interface Baking {
  readonly plan: Plan;
  readonly images: readonly WantedImage[];
  /** Those that the operator has named. Any other is left for the boot if it cannot be had. */
  readonly named: readonly string[];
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
  return withLogins(input, [
    ...podImages(input, tasks),
    ...components,
    ...(config.warmPoolImages ?? []),
    ...ofHooks,
    ...named,
  ]);
}

/** Pulls them into containerd's root, and keeps a copy outside it. Returns the names of those that it got. */
export async function bakeImages(
  { plan, images, named }: Baking,
  puller: Puller & Pick<Services, "log">,
): Promise<string[]> {
  const { root, exec, log, signal } = puller;
  const leave = (references: readonly string[], error: unknown): never[] => {
    signal.throwIfAborted();
    const failure = new DaemonError(
      "IMAGE_NOT_PLACED",
      `cannot bake ${references.join(", ")}: ${errorMessage(error)}`,
      { hint: "check the name, and that this machine may pull it" },
    );
    if (references.some((reference) => named.includes(reference))) throw failure;
    log.warn(failure.within("each boot will have to pull it"));
    return [];
  };
  const fill = async (socket: string, containerd: CriImages): Promise<string[]> => {
    const pulls = images.map((image) =>
      pullImage(containerd, image, puller).then(
        () => [image.reference],
        (error: unknown) => leave([image.reference], error),
      ),
    );
    const baked = (await Promise.all(pulls)).flat();
    if (baked.length === 0) return baked;
    const pause = baked
      .filter((reference) => reference === pauseImage(plan.input))
      .map(fullImageName)
      .join();
    if (pause) await mustRun(exec, pinCommand(socket, pause), { signal });
    const folder = await root.locate(BAKED_IMAGES);
    const earlier = (await root.readText(`${BAKED_IMAGES}/names`))?.split("\n") ?? [];
    const names = new Set(baked.map(fullImageName));
    for (const name of earlier) if (await containerd.has(name, signal)) names.add(name);
    await writeFileAtomic(`${folder}/pause`, pause, { mode: 0o600 });
    await copyImages(socket, names, `${folder}/images.tar`, puller);
    await writeFileAtomic(`${folder}/names`, [...names].join("\n"), { mode: 0o600 });
    await writeFileAtomic(await root.locate(`${runtimeRoot(plan.input.config)}/${BAKED_MARKER}`), "", { mode: 0o600 });
    return baked;
  };
  return withContainerd(plan, puller, fill).catch((error: unknown) => {
    if (errorCode(error) === "IMAGE_NOT_PLACED") throw error;
    return leave(
      images.map(({ reference }) => reference),
      error,
    );
  });
}

/** The image's own containerd if one runs. Otherwise one on the node's config, none of which stays in the image. */
async function withContainerd<T>(
  { input, tasks }: Plan,
  puller: Puller,
  work: (socket: string, images: CriImages) => Promise<T>,
): Promise<T> {
  const { root, exec } = puller;
  if (await root.exists(runtimeSocket(input)))
    return work(runtimeSocket(input), await reachImages(runtimeSocket(input), puller));
  const folder = `${RUN_DIRECTORY}/baking`;
  const socket = `${folder}/containerd.sock`;
  if (
    await new CriImages(await root.locate(socket)).has("nodeup", puller.signal).then(
      () => true,
      () => false,
    )
  ) {
    throw new DaemonError("IMAGE_NOT_PLACED", "the containerd of a bake that was killed still runs", {
      hint: `end it with \`pkill -f ${socket}\`, and bake again`,
    });
  }
  const moved = (text: string): string => text.replaceAll("/etc/containerd/", `${folder}/`);
  for (const task of tasks) {
    if (task.kind !== "file" || !task.path.startsWith("/etc/containerd/")) continue;
    // A layer that has been discarded cannot be exported.
    const content = moved(Buffer.from(task.content).toString()).replace(
      /(discard_unpacked_layers *= *)true/,
      "$1false",
    );
    await writeFileAtomic(await root.locate(moved(task.path)), content, { mode: 0o600 });
  }

  const argv: Argv = [
    "containerd",
    `--config=${moved(CONFIG_FILE)}`,
    `--address=${socket}`,
    `--state=${folder}/state`,
    `--root=${runtimeRoot(input.config)}`,
  ];
  let ended: Promise<unknown> | undefined;
  try {
    return await withScope(puller.signal, async (signal, abort) => {
      ended = exec(argv, { signal }).then((result) => abort(commandFailure(argv, result)), abort);
      return work(socket, await reachImages(socket, { ...puller, signal }));
    });
  } finally {
    await ended;
    // Each instance must make its own.
    await rm(await root.locate(`${runtimeRoot(input.config)}/io.containerd.grpc.v1.introspection/uuid`), {
      force: true,
    });
    await rm(await root.locate(folder), { recursive: true, force: true });
  }
}
