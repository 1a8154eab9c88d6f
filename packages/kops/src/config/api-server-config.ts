import type * as z from "zod/mini";
import { line, struct } from "./values.ts";

export interface ApiServerConfig {
  readonly EncryptionConfigSecretHash?: string;
}

export function apiServerSchema(): z.ZodMiniType<ApiServerConfig> {
  return struct({ EncryptionConfigSecretHash: line() });
}
