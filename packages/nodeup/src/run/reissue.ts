import { BOOTSTRAP_TASK } from "@nodeboot/plan/task.ts";
import { runJob } from "../executor/executor.ts";
import { firstExpiry } from "../state/expiries.ts";
import { markRenewal } from "../status/files.ts";
import { installCertificates } from "./carry-out.ts";
import type { Run, Session, Target } from "./prepare.ts";

/** An outage of the store must not keep the machine's lock. */
const STORE_PATIENCE_MS = 20_000;

/** Both in wall time. */
export interface Reissued {
  readonly expiresAt: number | undefined;
  readonly renewAt: number;
}

/** Renews the certificates of a node that signs its own, and restarts kubelet. The pods' restarts are owed afterwards. */
export async function reissue(target: Target, session: Session, run: Run): Promise<Reissued> {
  const { root, log, clock } = run.services;
  const { certificates, plan } = target;
  // When it is not due, the last try got new ones, and then failed or was killed.
  const due = certificates.renewAt <= clock.now();
  if (due) {
    const brief = { ...run.executor, timeoutMs: Math.min(run.executor.timeoutMs, STORE_PATIENCE_MS) };
    await runJob(
      {
        id: "SigningKeys",
        after: [],
        run: (attempt) => Promise.all(plan.certificates.map((request) => certificates.signingKey(request, attempt))),
      },
      brief,
      run.signal,
    );
  }
  await session.step(BOOTSTRAP_TASK, (attempt) => certificates.request(attempt, due));
  await markRenewal(root, true);
  await installCertificates(target, session, run);
  return { expiresAt: await firstExpiry(root, log), renewAt: certificates.renewAt };
}
