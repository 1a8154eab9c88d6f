import type { Contribution, PlanInput } from "../builder.ts";
import { file } from "../make-task.ts";
import { DOCKER_CONFIG } from "../paths.ts";

/** kubelet reads this file again every few minutes, so a change needs no restart. */
export function registryLogin({ secrets: { dockerconfig } }: PlanInput): Contribution {
  return dockerconfig ? { tasks: [file(DOCKER_CONFIG, dockerconfig, { mode: 0o600, secret: true })] } : {};
}
