import type * as z from "zod/mini";
import { opaque } from "./values.ts";

export type ControlPlaneConfig = object;

export function controlPlaneSchema(): z.ZodMiniType<ControlPlaneConfig> {
  return opaque();
}
