import { createHash } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { tarGz } from "@nodeboot/sandbox";

/** A container image of one layer. */
export interface Image {
  /** Executable, by their paths without the first slash. A name that ends in a slash is a directory. */
  readonly files: Readonly<Record<string, string | Buffer>>;
  readonly entrypoint: readonly string[];
  /** Of gzip. Another gives the same layer another digest. */
  readonly level?: number;
}

export const digestOf = (content: string | Buffer): string =>
  `sha256:${createHash("sha256").update(content).digest("hex")}`;

/** Its gzipped layer, and the config that describes it. */
export function imageBlobs(
  { files, entrypoint, level }: Image,
  architecture = "amd64",
): { layer: Buffer; config: string } {
  const plain = gunzipSync(tarGz(files));
  const layer = gzipSync(plain, { level });
  const rootfs = { type: "layers", diff_ids: [digestOf(plain)] };
  const config = JSON.stringify({ architecture, os: "linux", config: { Entrypoint: entrypoint }, rootfs });
  return { layer, config };
}

/** As `docker save | gzip` writes it. */
export function imageArchive(name: string, image: Image): Buffer {
  const { layer, config } = imageBlobs(image);
  return tarGz({
    "layer.tar": gunzipSync(layer),
    "config.json": config,
    "manifest.json": JSON.stringify([{ Config: "config.json", RepoTags: [name], Layers: ["layer.tar"] }]),
  });
}
