import type { InstanceIdentity } from "@nodeboot/aws";
import { type DaemonError, TimeoutError, withTimeout } from "@nodeboot/daemon";
import type { WorkerBoot } from "../join/config-files.ts";
import type { World } from "../join/world.ts";
import type { Options } from "../options.ts";
import type { Chain } from "./chain.ts";

const PATIENCE_MS = 10_000;

export interface Examination {
  readonly chain: Chain;
  readonly options: Options;
  readonly world: World;
  readonly signal: AbortSignal;
}

/** An examination that knows which instance it is on, and of which cluster. */
export interface NodeExamination extends Examination {
  readonly boot: WorkerBoot;
  readonly identity: InstanceIdentity;
}

/** How long any one peer may keep silent. */
export function patienceMs({ options }: Examination): number {
  return Math.min(PATIENCE_MS, options["task-timeout"]);
}

export async function bounded<T>(
  exam: Examination,
  work: (signal: AbortSignal) => Promise<T>,
  whenSilent: (message: string) => DaemonError,
): Promise<T> {
  try {
    return await withTimeout(exam.world.clock, patienceMs(exam), exam.signal, work);
  } catch (error) {
    throw error instanceof TimeoutError ? whenSilent(error.message) : error;
  }
}

/** EC2's time where IMDS has told it, so that a wrong clock is not taken for an expiry. */
export function trueTime({ clock, imds }: World): number {
  return clock.now() + (imds.skewMs ?? 0);
}
