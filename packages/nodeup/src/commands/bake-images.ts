import { DaemonError, errorCode, errorMessage, writeFileAtomic } from "@nodeboot/daemon";
import { fullImageName } from "@nodeboot/kops";
import { BAKED_IMAGES, ctr, DOCKER_CONFIG, pauseImage, type Plan, runtimeRoot, type WantedImage } from "@nodeboot/plan";
import { imageStates, isCopyHidden, loadCopy, markLoaded, namesInCopy, pinCommand } from "../apply/baked-copy.ts";
import { type BakeContext, pullImage } from "../apply/pull.ts";
import type { Cri } from "../system/cri.ts";
import { mustRun } from "../system/exec.ts";
import { withContainerd } from "./bake-containerd.ts";
import { completeImage, copyImages } from "./bake-export.ts";

export interface Baking {
  readonly plan: Plan;
  readonly images: readonly WantedImage[];
  /** Those that the operator has named. Any other is left for the boot if it cannot be had. */
  readonly named: readonly string[];
}

/** Pulls them into containerd's root, and keeps a copy outside it. Returns the names of those that it got. */
export async function bakeImages({ plan, images, named }: Baking, context: BakeContext): Promise<string[]> {
  const { root, exec, log, signal } = context;
  const store = runtimeRoot(plan.input.config);
  const leave = (references: readonly string[], error: unknown): never[] => {
    signal.throwIfAborted();
    const hint = /no space left|ENOSPC/i.test(errorMessage(error))
      ? `make room: each image is kept in ${store}, and again in ${BAKED_IMAGES}`
      : `check the name, and that this machine may pull it; a login goes under "auths" in ${DOCKER_CONFIG}, as valid JSON`;
    const message = `cannot bake ${references.join(", ")}: ${errorMessage(error)}`;
    const failure = new DaemonError("IMAGE_NOT_PLACED", message, { hint });
    if (references.some((reference) => named.includes(reference))) throw failure;
    log.warn(failure.within("each boot will have to pull it"));
    return [];
  };

  const pullAll = async (containerd: Cri): Promise<WantedImage[]> => {
    // A tag may have moved. An image that was imported by hand may be in no registry.
    const pull = (image: WantedImage): Promise<void> =>
      pullImage(containerd, image, context).catch(async (error: unknown) => {
        if (!(await containerd.hasImage(image.reference, signal))) throw error;
        const message = `${image.reference} is baked as containerd had it, since the pull failed: ${errorMessage(error)}`;
        log.warn({ code: "IMAGE_NOT_PLACED", message, hint: "if its tag has moved, bake again once the pull works" });
      });
    const pulls = await Promise.allSettled(images.map(pull));
    return images.flatMap((image, index) =>
      pulls[index]?.status === "rejected" ? leave([image.reference], pulls[index].reason) : image,
    );
  };

  const fill = async (socket: string, containerd: Cri): Promise<string[]> => {
    // What an earlier bake put into the copy stays there.
    if (await isCopyHidden(store, root)) await loadCopy(socket, store, context);
    const baked: string[] = [];
    for (const image of await pullAll(containerd)) {
      try {
        await requirePlatform(socket, image.reference, plan.input.facts.arch, context);
        await completeImage(socket, image, plan, context);
        baked.push(image.reference);
      } catch (error) {
        leave([image.reference], error);
      }
    }
    if (baked.length === 0) return baked;
    const sandbox = pauseImage(plan.input);
    const pause = sandbox && baked.includes(sandbox) ? fullImageName(sandbox) : "";
    if (pause) await mustRun(exec, pinCommand(socket, pause), { signal });
    const folder = await root.locate(BAKED_IMAGES);
    const states = await imageStates(socket, context);
    const earlier = (await namesInCopy(root)).filter((name) => states.get(name)?.isComplete);
    const names = new Set([...baked.map(fullImageName), ...earlier]);
    await copyImages(socket, names, `${folder}/images.tar`, context);
    await writeFileAtomic(`${folder}/pause`, pause, { mode: 0o600 });
    await writeFileAtomic(`${folder}/names`, [...names].join("\n"), { mode: 0o600 });
    await markLoaded(store, root);
    return baked;
  };
  return withContainerd(plan, context, fill).catch((error: unknown) => {
    if (errorCode(error) === "IMAGE_NOT_PLACED") throw error;
    const references = images.map(({ reference }) => reference);
    return leave(references, error);
  });
}

/** containerd pulls an image that has no index, whatever machine it is for. */
async function requirePlatform(
  socket: string,
  image: string,
  arch: string,
  { exec, signal }: BakeContext,
): Promise<void> {
  const row = await mustRun(exec, ctr(socket, "images", "list", `name=="${fullImageName(image)}"`), { signal });
  const platforms: string[] = row.match(/(?<=[ ,])(linux|windows)\/\w+/g) ?? [];
  if (platforms.length > 0 && !platforms.includes(`linux/${arch}`))
    throw new Error(`it is for ${platforms.join(", ")}, and this machine is linux/${arch}`);
}
