import { errorMessage, withTimeout, writeFileAtomic } from "@nodeboot/daemon";
import { ctr } from "@nodeboot/plan/ctr.ts";
import { BAKED_IMAGES, BAKED_MARKER } from "@nodeboot/plan/paths.ts";
import type { BakedImagesTask, PrefetchTask } from "@nodeboot/plan/task.ts";
import { type Argv, mustRun } from "../../system/exec.ts";
import type { Root } from "../../system/root.ts";
import { pullImage, reachImages } from "../pull.ts";
import type { CheckContext, Outcome, SystemContext } from "./handler.ts";

const PULL_PATIENCE_MS = 10 * 60_000;

/** kubelet's garbage collection passes over an image with this label. */
export function pinCommand(socket: string, image: string): Argv {
  return ctr(socket, "images", "label", image, "io.cri-containerd.pinned=pinned");
}

async function areHidden({ containerdRoot }: BakedImagesTask, root: Root): Promise<boolean> {
  return !(await root.exists(`${containerdRoot}/${BAKED_MARKER}`));
}

export async function describeBakedImages(task: BakedImagesTask, { root }: CheckContext): Promise<string | false> {
  return (await root.exists(`${BAKED_IMAGES}/images.tar`)) && (await areHidden(task, root)) && "load the baked images";
}

export async function applyBakedImages(task: BakedImagesTask, context: SystemContext): Promise<Outcome> {
  const { root, exec, log, signal } = context;
  const archive = `${BAKED_IMAGES}/images.tar`;
  if (!(await root.exists(archive)) || !(task.mayMove || (await areHidden(task, root)))) return "unchanged";
  try {
    await reachImages(task.socket, context);
    if (!(await areHidden(task, root))) return "unchanged";
    await mustRun(exec, ctr(task.socket, "images", "import", await root.locate(archive)), { signal });
    const pause = await root.readText(`${BAKED_IMAGES}/pause`);
    if (pause) await mustRun(exec, pinCommand(task.socket, pause), { signal });
    await writeFileAtomic(await root.locate(`${task.containerdRoot}/${BAKED_MARKER}`), "", { mode: 0o600 });
    log.info(`loaded the baked images into ${task.containerdRoot}`);
    return "changed";
  } catch (error) {
    signal.throwIfAborted();
    log.warn({
      code: "IMAGE_NOT_PLACED",
      message: `the baked images were not loaded: ${errorMessage(error)}`,
      hint: "kubelet pulls what it lacks",
    });
    return "unchanged";
  }
}

/** The pulls go on after this task, for as long as the process does. */
export async function applyPrefetch({ socket, images }: PrefetchTask, context: SystemContext): Promise<Outcome> {
  const { root, clock, log } = context;
  // A kubelet that has run has pulled them, or knows best when to try again.
  if (await root.exists("/var/lib/kubelet/pods")) return "unchanged";
  withTimeout(clock, PULL_PATIENCE_MS, new AbortController().signal, async (signal) => {
    const puller = { ...context, signal };
    const containerd = await reachImages(socket, puller);
    await Promise.all(
      images.map((image) =>
        pullImage(containerd, image, puller).then(
          (pulled) => pulled && log.info(`pulled ${image.reference} ahead of kubelet`),
          (error: unknown) => log.info(`${image.reference} is left for kubelet to pull: ${errorMessage(error)}`),
        ),
      ),
    );
  }).catch((error: unknown) => log.debug(`no image is pulled ahead of kubelet: ${errorMessage(error)}`));
  return "unchanged";
}
