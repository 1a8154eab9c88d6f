import * as z from "zod/mini";
import { line, mapOf, struct } from "./values.ts";

export interface FileAsset {
  readonly name?: string;
  readonly path?: string;
  readonly content?: string;
  readonly isBase64?: boolean;
  readonly mode?: string;
}

export interface Hook {
  readonly name?: string;
  readonly enabled?: boolean;
  readonly requires?: readonly string[];
  readonly before?: readonly string[];
  readonly manifest?: string;
  readonly useRawManifest?: boolean;
  readonly execContainer?: {
    readonly image?: string;
    readonly command?: readonly string[];
    readonly environment?: Readonly<Record<string, string>>;
  };
}

export interface VolumeMount {
  readonly device?: string;
  readonly path?: string;
  readonly filesystem?: string;
  readonly formatOptions?: readonly string[];
  readonly mountOptions?: readonly string[];
}

export interface SideloadedImage {
  readonly name?: string;
  readonly sources?: readonly string[];
  readonly hash?: string;
}

export function fileAssetSchema(): z.ZodMiniType<FileAsset> {
  const roles = z.array(line());
  return struct({ name: line(), path: line(), roles, content: z.string(), isBase64: z.boolean(), mode: line() });
}

export function hookSchema(): z.ZodMiniType<Hook> {
  const lines = z.array(line());
  return struct({
    name: line(),
    enabled: z.boolean(),
    roles: lines,
    requires: lines,
    before: lines,
    manifest: z.string(),
    useRawManifest: z.boolean(),
    execContainer: struct({ image: line(), command: z.array(z.string()), environment: mapOf(z.string()) }),
  });
}

export function volumeMountSchema(): z.ZodMiniType<VolumeMount> {
  const options = z.array(line());
  return struct({ device: line(), path: line(), filesystem: line(), formatOptions: options, mountOptions: options });
}

export function imageSchema(): z.ZodMiniType<SideloadedImage> {
  return struct({ name: line(), sources: z.array(line()), hash: line() });
}
