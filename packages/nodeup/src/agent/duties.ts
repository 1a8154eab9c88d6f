import { backoff, type Clock, type Log, type Random } from "@nodeboot/daemon";
import type { Converged } from "../join/converge.ts";
import type { Transition } from "../join/lifecycle.ts";
import type { Passes } from "./passes.ts";

const [MINUTE_MS, HOUR_MS, DAY_MS] = [60_000, 3_600_000, 86_400_000];
const RENEWAL_WINDOW_MS = 30 * DAY_MS;
// kOps's hook abandons the instance after ten minutes.
const HOOK_PATIENCE_MS = 10 * MINUTE_MS;

/** What the agent can see without starting a pass. */
export interface Senses {
  lifecycleState(signal: AbortSignal): Promise<string | undefined>;
  /** Changes when one of the files does. */
  fingerprint(paths: readonly string[]): Promise<string>;
  cloudInitIsRunning(): Promise<boolean>;
}

export interface Watch {
  readonly passes: Passes;
  readonly senses: Senses;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  /** Adds a remark to the unit's status, or with no text takes it away. */
  readonly remark: (topic: string, text: string) => void;
  /** Ends the watch, because the node must be converged again or has just been. */
  readonly restart: (why: { reason: string } | { node: Converged }) => void;
}

/** One step of a standing task. Returns the ms until the next; after a failure the agent picks the wait. */
export type Duty = (signal: AbortSignal) => Promise<number>;

export function dutiesFor(node: Converged, watch: Watch, renewNotBefore: number): Record<string, Duty> {
  return {
    ...(node.transition && { "lifecycle hook": completeHook(node.transition, watch) }),
    ...((node.phase === "warming" || node.transition?.expected) && { "warm pool": followWarmPool(node, watch) }),
    ...(node.managedPaths.length > 0 && { drift: reportDrift(node, watch) }),
    certificates: recoverCertificates(node, watch, renewNotBefore),
  };
}

/** We can be ready before the group has begun to wait, so "no action" is asked about again. */
function completeHook(transition: Transition, { passes, senses, clock, random, log }: Watch): Duty {
  let [firstAskedAt, asked] = [Infinity, 0];
  return async (signal) => {
    // The instance may be stopped the moment that we answer, and user data would never run to its end.
    if (await senses.cloudInitIsRunning()) return 1000;
    firstAskedAt = Math.min(firstAskedAt, clock.monotonic());
    if (await passes.completeHook(transition, signal)) return Infinity;
    if (clock.monotonic() - firstAskedAt < HOOK_PATIENCE_MS) return backoff(++asked, 4000, MINUTE_MS, random);
    log.info(`${transition.group} never had a lifecycle action waiting for this instance, as is usual after a reboot`);
    return Infinity;
  };
}

function followWarmPool({ lifecycleState: known }: Converged, { senses, restart }: Watch): Duty {
  return async (signal) => {
    const state = await senses.lifecycleState(signal);
    if (state !== known && /^(InService$|Warmed:)/.test(state ?? ""))
      restart({ reason: `Auto Scaling's target state is now ${state}` });
    return known === "InService" ? 30_000 : 2000;
  };
}

/** Looking at file times is nearly free, and a pass is not, so one starts only on a change and once an hour. */
function reportDrift({ managedPaths }: Converged, { passes, senses, clock, log, remark }: Watch): Duty {
  let checked: { fingerprint: string; at: number } | undefined;
  let reported = "";
  return async (signal) => {
    const seen = { fingerprint: await senses.fingerprint(managedPaths), at: clock.monotonic() };
    checked ??= seen;
    if (seen.fingerprint !== checked.fingerprint || seen.at - checked.at >= HOUR_MS) {
      const drifted = await passes.findDrift(null, signal);
      checked = seen;
      const list = drifted.join("; ");
      remark("drift", list && `${drifted.length} of our files differ from the plan`);
      if (list && list !== reported) {
        const hint = "see `nodeup --dryrun`; `systemctl reload kops-configuration` or a reboot undoes the edits";
        log.warn({
          code: "FILES_DRIFTED",
          message: `files have drifted, and are left as they are; a run would: ${list}`,
          hint,
        });
      }
      if (!list && reported) log.info("no file differs from the plan any more");
      reported = list;
    }
    return Math.max(5000, managedPaths.length * 50);
  };
}

/** The controller refuses a Ready node, so this is recovery: it succeeds once the node has dropped out. */
function recoverCertificates({ expiresAt }: Converged, watch: Watch, notBefore: number): Duty {
  const { passes, clock, random, log, remark, restart } = watch;
  let [asked, warned] = [0, ""];
  return async (signal) => {
    const leftMs = expiresAt - clock.now();
    // Wall time can jump, so no wait is long.
    if (leftMs > RENEWAL_WINDOW_MS) return HOUR_MS;
    const when =
      leftMs > 0
        ? `expire in ${leftMs >= DAY_MS ? `${Math.floor(leftMs / DAY_MS)} days` : "less than a day"}`
        : "have expired";
    remark("certificates", `the certificates ${when}`);
    if (warned !== when) {
      const hint =
        "replace this instance; nodeup keeps asking, but the controller serves a node only once it is NotReady";
      log[leftMs > 0 ? "warn" : "error"]({
        code: "CERTIFICATES_EXPIRING",
        message: `this node's certificates ${(warned = when)}`,
        hint,
      });
    }
    // The first round only warns: a node that has just joined is not Ready yet.
    if (asked++ > 0 && clock.monotonic() >= notBefore) {
      const node = await passes.renew(null, signal);
      if (node) {
        log.info(`installed new certificates, good until ${new Date(node.expiresAt).toISOString().slice(0, 10)}`);
        restart({ node });
      }
    }
    return leftMs > 0
      ? Math.min(leftMs, backoff(asked, 4000, 10 * MINUTE_MS, random))
      : backoff(asked, 4000, 20_000, random);
  };
}
