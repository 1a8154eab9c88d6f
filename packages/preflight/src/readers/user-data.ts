import { DaemonError } from "@nodeboot/daemon";
import { parseBootConfig, parseUserData } from "@nodeboot/kops";
import type { Place, UserData } from "../model.ts";
import { isUnknown } from "../unknown.ts";
import { Unreadable } from "./field.ts";

const FIRST_LINE = /^\s*(#!|#cloud-(config|boothook)|#include|content-type:|mime-version:)/i;

export function isCompressed(bytes: Uint8Array): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

export function looksLikeUserData(text: string): boolean {
  return FIRST_LINE.test(text);
}

/** EC2 takes and returns user data in base64. */
export function fromBase64(text: string): Buffer | undefined {
  const compact = text.replace(/\s/g, "");
  return compact.length % 4 === 0 && /^[A-Za-z\d+/]+={0,2}$/.test(compact) ? Buffer.from(compact, "base64") : undefined;
}

export async function readUserData(bytes: Uint8Array, at: Place): Promise<UserData> {
  try {
    const parsed = await parseUserData(bytes);
    const { parts, bootConfig } = parsed;
    if (bootConfig !== undefined)
      return { at, parts, parsed, boot: isUnknown(bootConfig) ? "unread" : parseBootConfig(bootConfig) };
    return { at, parts, boot: parts.some((part) => part.includes("kube_env.yaml")) ? "unread" : undefined };
  } catch (error) {
    throw error instanceof DaemonError
      ? new Unreadable([at.path, error.message].filter(Boolean).join(": "), at.file)
      : error;
  }
}
