import { classify, type Notifier } from "@nodeboot/daemon";
import type { BootConfig } from "@nodeboot/kops";
import type { AskHealth } from "../apply/health.ts";
import { loadNodeState } from "../state/node-state.ts";
import { markRenewal, recordHoldUp } from "../status/files.ts";
import type { Services } from "../system/services.ts";
import type { Operations } from "./operations.ts";
import { prepare, type Run, type Session, type Target } from "./prepare.ts";
import { reissue } from "./reissue.ts";
import { restartInTurn } from "./restart-chain.ts";
import { feedWatchdog } from "./watchdog.ts";

export interface UpkeepInputs {
  readonly services: Services;
  readonly notifier: Pick<Notifier, "status" | "alive">;
  readonly askHealth: AskHealth;
  readonly runFor: (boot: BootConfig, signal: AbortSignal) => Run;
  readonly locked: <T>(signal: AbortSignal, work: () => Promise<T>) => Promise<T>;
}

/** The operations of a node that signs for itself. They take minutes, so they feed the watchdog themselves. */
export function upkeep(inputs: UpkeepInputs): Pick<Operations, "reissue" | "restartPods"> {
  const { services, notifier, askHealth, runFor, locked } = inputs;
  const { root, clock, exec, log } = services;

  // On the saved config, so that one which cannot be applied does not let the certificates expire.
  const onSaved = <T>(
    signal: AbortSignal,
    work: (target: Target, session: Session, run: Run) => Promise<T>,
  ): Promise<T | "outdated"> =>
    locked(signal, async () => {
      const boot = (await loadNodeState(root, log))?.boot;
      if (!boot) return "outdated";
      const run = runFor(JSON.parse(boot) as BootConfig, signal);
      const stopFeeding = feedWatchdog(clock, notifier, run.executor.timeoutMs);
      try {
        const session = await prepare(run, false);
        if (!session.saved || !session.target) return "outdated";
        const result = await work(session.target, session, run);
        await recordHoldUp(root, undefined);
        return result;
      } catch (error) {
        if (!signal.aborted) await recordHoldUp(root, classify(error));
        throw error;
      } finally {
        stopFeeding();
      }
    });

  return {
    reissue: (_, signal) => onSaved(signal, reissue),
    restartPods: (_, signal) =>
      onSaved(signal, async ({ plan }) => {
        let shown = "";
        const waiting = (name: string): void => {
          notifier.alive();
          if (name !== shown) notifier.status(`restarting pods one at a time; waiting for ${(shown = name)}`);
        };
        if (exec) await restartInTurn(plan, { ...services, exec, askHealth, waiting, signal });
        await markRenewal(root, false);
        return "done" as const;
      }),
  };
}
