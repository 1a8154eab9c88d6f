import type { InstanceIdentity } from "@nodeboot/aws";
import { type Checkup, type DaemonError, TimeoutError, withTimeout } from "@nodeboot/daemon";
import type { Plan } from "@nodeboot/plan/assemble.ts";
import type { Documents } from "../state/node-state.ts";
import type { Services } from "../system/services.ts";

export interface Examination {
  readonly checkup: Checkup;
  readonly services: Services;
  /** How long any one peer may keep silent. */
  readonly patienceMs: number;
  readonly signal: AbortSignal;
}

/** What doctor has learnt of the instance, for a source's links. */
export interface NodeEvidence {
  readonly identity: InstanceIdentity;
  /** Undefined when the instance has no usable credentials. */
  readonly role: string | undefined;
  /** Whether kubelet can log in with what is on disk. */
  readonly joined: boolean;
  /** The saved documents, if the boot config still names them. */
  readonly saved: Documents | undefined;
  /** The boot config names others than the saved ones, so nodeup needs the source now. */
  readonly outdated: boolean;
  readonly plan: (documents: Documents) => Promise<Plan>;
}

export async function bounded<T>(
  exam: Examination,
  work: (signal: AbortSignal) => Promise<T>,
  whenSilent: (message: string) => DaemonError,
): Promise<T> {
  try {
    return await withTimeout(exam.services.clock, exam.patienceMs, exam.signal, work);
  } catch (error) {
    throw error instanceof TimeoutError ? whenSilent(error.message) : error;
  }
}

/** EC2's time where IMDS has told it, so that a wrong clock is not taken for an expiry. */
export function trueTime({ clock, imds }: Services): number {
  return clock.now() + (imds.skewMs ?? 0);
}
