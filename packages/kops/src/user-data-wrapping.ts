import { gunzipSync } from "node:zlib";
import { DaemonError, errorMessage, MiB, tooLarge } from "@nodeboot/daemon";

/** EC2 takes 16 KiB, which may be compressed. */
export const USER_DATA_LIMIT = MiB;

/** EC2 takes and returns user data in base64. */
export function fromBase64(text: string): Buffer | undefined {
  const compact = text.replace(/\s/g, "");
  return compact.length % 4 === 0 && /^[A-Za-z\d+/]+={0,2}$/.test(compact) ? Buffer.from(compact, "base64") : undefined;
}

export function isCompressed(bytes: Uint8Array): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

/** cloud-init takes the whole, and each part, with or without gzip. */
export function unpackText(bytes: Uint8Array): string {
  if (bytes.length > USER_DATA_LIMIT) throw tooLarge("the user data", USER_DATA_LIMIT);
  try {
    const plain = isCompressed(bytes) ? gunzipSync(bytes, { maxOutputLength: USER_DATA_LIMIT }) : bytes;
    return new TextDecoder().decode(plain).replace(/\r\n?/g, "\n");
  } catch (error) {
    return unreadable(error);
  }
}

export function isMime(text: string): boolean {
  return /^(content-type|mime-version):/i.test(text);
}

export async function mimeParts(message: string): Promise<{ type: string; text: string }[]> {
  const { PostalMime } = await import("./sdk/mime.ts");
  const { attachments, text } = await PostalMime.parse(message, { maxNestingDepth: 8 }).catch(unreadable);
  return [
    ...attachments.map(({ mimeType, content }) => ({
      type: mimeType,
      text: unpackText(Buffer.from(content as ArrayBuffer)),
    })),
    ...(text?.trim() ? [{ type: "text/plain", text }] : []),
  ];
}

function unreadable(cause: unknown): never {
  throw new DaemonError("USER_DATA_INVALID", `cannot read the user data: ${errorMessage(cause)}`, {
    retryable: false,
    cause,
  });
}
