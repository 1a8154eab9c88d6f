import { posix } from "node:path";

export interface Asset {
  /** The last part of the first URL's path, by which kOps tells assets apart. */
  readonly name: string;
  /** Lower-case hex. Undefined when the entry has no hash, or one of a weaker kind. */
  readonly sha256: string | undefined;
  readonly urls: readonly string[];
}

/** Reads an entry of Assets: `HASH@URL,MIRROR,...`. Undefined when the text is not one. */
export function parseAsset(entry: string): Asset | undefined {
  const [, hash = "", list = ""] = /^(?:([\w:]+)@)?((?:https?|s3):\/\/.+)$/.exec(entry) ?? [];
  const urls = list.split(",");
  if (!urls.every((url) => /^(https?:|s3:\/\/[\w.-]+\/[^?#])/.test(url) && URL.canParse(url))) return undefined;
  return {
    name: posix.basename(new URL(urls[0] ?? "").pathname),
    sha256: /^(?:sha256:)?([\da-f]{64})$/.exec(hash.toLowerCase())?.[1],
    urls,
  };
}
