import { type Asset, parseAsset } from "./config/asset.ts";
import { isMime, mimeParts, unpackText } from "./user-data-wrapping.ts";

export interface UserData {
  /** The text of each part. */
  readonly parts: readonly string[];
  /** kube_env.yaml as the script would write it. Undefined when no part is kOps's script. */
  readonly bootConfig: string | undefined;
  /** kOps's own nodeup, by architecture. */
  readonly nodeup: Readonly<Record<"amd64" | "arm64", Asset | undefined>>;
  /** What else it does, which might have to happen before nodeup runs. */
  readonly obstacles: readonly string[];
}

const PLAIN_CONFIG = /^cat > conf\/kube_env\.yaml << '(\w+)' *\n([^]*?)^\1 *$/m;
const PACKED_CONFIG = /^echo "([\w+/=]+)" \| base64 -d \| gzip -d > conf\/kube_env\.yaml *$/m;
const FUNCTION = /^(function )?[\w-]+\(\) \{\n[^]*?^\}$/gm;
/** Every command that kOps's script runs outside its functions, unless the cluster has a proxy or a custom state store. */
const STOCK_LINE = new RegExp(
  `^(${[
    /(#.*)?/,
    /set -o \w+/,
    /NODEUP_(URL|HASH)_\w+=[^\s;&|`$]*/,
    /export AWS_REGION=[\w-]+/,
    /sysctl -w net\.[\w.]+=(\d+|'[\d ]+') \|\| true/,
    /\/bin\/systemd-machine-id-setup( \|\| echo "[^"`$]*")?/,
    /echo "[^"`$]*"/,
    /ensure-install-dir|download-release/,
  ]
    .map(({ source }) => source)
    .join("|")})$`,
);

/** Reads an instance's user data without running it: plain, compressed, or MIME multipart. */
export async function parseUserData(bytes: Uint8Array): Promise<UserData> {
  const text = unpackText(bytes);
  const parts = isMime(text) ? (await mimeParts(text)).map((part) => part.text) : [text];
  const script = parts.find((part) => PLAIN_CONFIG.test(part) || PACKED_CONFIG.test(part)) ?? "";
  const packed = PACKED_CONFIG.exec(script)?.[1];
  const bootConfig = packed ? unpackText(Buffer.from(packed, "base64")) : PLAIN_CONFIG.exec(script)?.[2];

  const commands = script.replace(PLAIN_CONFIG, "").replace(PACKED_CONFIG, "").replace(FUNCTION, "").split("\n");
  const unusual = commands.filter((line) => !STOCK_LINE.test(line.trim()));
  const obstacles = [
    ...(script && parts.length > 1 ? ["further parts"] : []),
    ...(unusual.length === 0
      ? []
      : unusual.some((line) => /proxy/i.test(line))
        ? ["proxy settings"]
        : ["commands beyond kOps's usual ones"]),
  ];
  return {
    parts,
    bootConfig,
    nodeup: { amd64: nodeupIn(script, "AMD64"), arm64: nodeupIn(script, "ARM64") },
    obstacles,
  };
}

function nodeupIn(script: string, arch: string): Asset | undefined {
  const [urls, hash] = ["URL", "HASH"].map(
    (part) => new RegExp(`^NODEUP_${part}_${arch}=(\\S+)$`, "m").exec(script)?.[1],
  );
  return urls && hash ? parseAsset(`${hash}@${urls}`) : undefined;
}
