import { DaemonError } from "@nodeboot/daemon";
import type { AssetCache } from "../assets/cache.ts";
import { expiryOf } from "../pki/certificates.ts";
import { firstExpiry } from "../pki/expiries.ts";
import { BOOTSTRAP_TASK } from "../plan/task.ts";
import { markRenewal } from "../status/format.ts";
import { installCertificates } from "./carry-out.ts";
import type { WorkerBoot } from "./config-files.ts";
import { refuseIfSwitchedOff } from "./off-switch.ts";
import { prepare, type Prepared, type Run } from "./prepare.ts";

/** `refused` means that the node is Ready. `outdated` means that only a whole run can go on from here. */
export type Renewal = "refused" | "outdated" | { readonly expiresAt: number | undefined };

/** Replaces the certificates that end at `expiresAt`, touching nothing else. */
export async function renew(boot: WorkerBoot, expiresAt: number, cache: AssetCache, run: Run): Promise<Renewal> {
  const { root, log } = run.world;
  const allowed = async (): Promise<Prepared> => {
    if (run.mayHandOver) await refuseIfSwitchedOff(root);
    return prepare(boot, run, false);
  };
  // What we refuse, kOps's nodeup can renew, and the hand-over is part of a whole run.
  const prepared = await allowed().catch((error: unknown) => {
    if (run.mayHandOver && error instanceof DaemonError && !error.retryable) return undefined;
    throw error;
  });
  if (!prepared) return "outdated";

  const { saved } = prepared;
  const issued = Object.values(saved?.credentials ?? {});
  // The last try got new ones, and then failed or was killed. The node may be Ready on half of them.
  const unfinished = saved && issued.length > 0 && issued.every((credential) => expiryOf(credential) > expiresAt);
  const planned = unfinished ? await prepared.planFor(saved) : prepared.planned;
  if (!planned) return "refused";
  if (!unfinished) {
    if (saved && !saved.adopted && saved.config !== planned.state.config) return "outdated";
    if (!(await prepared.step(BOOTSTRAP_TASK, (attempt) => planned.certificates.request(attempt)))) return "refused";
  }
  await markRenewal(root, true);
  await installCertificates(planned, prepared, cache, run);
  await markRenewal(root, false);
  return { expiresAt: await firstExpiry(root, log) };
}
