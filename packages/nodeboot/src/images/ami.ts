import type { Image } from "@aws-sdk/client-ec2";
import { type Arch, distributionNamedBy } from "@nodeboot/plan";
import { type BaseName, BASES, MAKERS } from "./bases.ts";

const ARCHITECTURES: Partial<Record<string, Arch>> = { x86_64: "amd64", arm64: "arm64" };

export interface Ami {
  readonly id: string;
  readonly arch: Arch;
  readonly distribution: BaseName;
  /** The operator's own image, on which a new one must be baked too. Undefined for the distribution's plain one. */
  readonly source: { readonly region: string; readonly id: string; readonly rootDevice?: string } | undefined;
  /** Set if it has nodeboot's nodeup. An image that Packer did not bake from our variables has no `contents`. */
  readonly baked: { readonly version: string | undefined; readonly contents: string | undefined } | undefined;
  /** It was baked to leave the node to kOps's nodeup. */
  readonly hasOnlyProtokube?: boolean;
}

/** The template puts what we need into the description, because an image's tags are hidden from other accounts. */
export function describeAmi(image: Image, region: string, assumed: BaseName | undefined): Ami {
  const { ImageId: id = "", Name: name = "", Description = "", OwnerId, RootDeviceName: rootDevice } = image;
  const arch = ARCHITECTURES[image.Architecture ?? ""];
  if (!arch) throw new Error(`its image ${id} has the architecture ${image.Architecture}`);
  const distribution = baseNamedBy(name) ?? assumed;
  if (!distribution)
    throw new Error(
      `the name of its image ${id} (${name}) does not give the distribution; name it with --distribution`,
    );

  const role = /^nodeboot-(any|worker|control-plane)-/.exec(name)?.[1];
  if (!role) {
    const base = BASES[distribution];
    const isStock = OwnerId === MAKERS[base.id] && base.stock.test(name);
    return { id, arch, distribution, source: isStock ? undefined : { region, id, rootDevice }, baked: undefined };
  }
  const field = (key: string): string | undefined => new RegExp(` ${key}=(\\S+)`).exec(Description)?.[1];
  const [sourceRegion, sourceId] = field("source")?.split("/") ?? [];
  return {
    id,
    arch,
    distribution,
    source: sourceRegion && sourceId ? { region: sourceRegion, id: sourceId, rootDevice } : undefined,
    baked: role === "control-plane" ? undefined : { version: field("version"), contents: field("contents") },
    hasOnlyProtokube: role === "control-plane",
  };
}

function baseNamedBy(name: string): BaseName | undefined {
  const named = distributionNamedBy(name);
  if (!named) return undefined;
  const [base] =
    Object.entries(BASES).find(([, { id, version }]) => id === named.id && version === named.version) ?? [];
  if (!base) throw new Error(`its image is ${named.id} ${named.version}, which the Packer template does not bake`);
  return base as BaseName;
}
