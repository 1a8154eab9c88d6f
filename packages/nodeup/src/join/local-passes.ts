import { classify, type Log, type Notifier, sleep } from "@nodeboot/daemon";
import { feedWatchdog } from "../agent/heartbeat.ts";
import type { Passes } from "../agent/passes.ts";
import { AssetCache } from "../assets/cache.ts";
import type { Observer } from "../executor/executor.ts";
import { pollDelay, refusalDelay } from "../executor/retry-policy.ts";
import { DEFAULT_CONF, type Options } from "../options.ts";
import type { KeyPool } from "../pki/keys.ts";
import { withLock } from "../state/lock.ts";
import { loadNodeState } from "../state/node-state.ts";
import { CACHE_DIRECTORY } from "../state/paths.ts";
import { SerialConsole } from "../status/console.ts";
import { clearDrift, markRenewal } from "../status/format.ts";
import { Progress, UNOBSERVED } from "../status/progress.ts";
import { readBootConfig, type WorkerBoot } from "./config-files.ts";
import { converge, type Converged } from "./converge.ts";
import { findDrift } from "./drift.ts";
import { finishTransition } from "./lifecycle.ts";
import { refuseIfSwitchedOff } from "./off-switch.ts";
import type { Run } from "./prepare.ts";
import { renew } from "./renew.ts";
import type { World } from "./world.ts";

/** The deadline of the agent's side work, which comes round again anyway. */
const ERRAND_TIMEOUT_MS = 30_000;

/** The passes, carried out in this process. */
export async function localPasses(
  options: Options,
  keys: KeyPool,
  world: World,
  notifier: Pick<Notifier, "status" | "alive">,
): Promise<Passes> {
  const { root, clock, random, log } = world;
  const conf = options.conf ?? (await root.locate(DEFAULT_CONF));
  const cache = new AssetCache({ ...world, directory: options.cache ?? (await root.locate(CACHE_DIRECTORY)) });
  const console = new SerialConsole(root, log);
  const timeoutMs = options["task-timeout"];
  const mayHandOver = options["hand-over"];
  const errandMs = Math.min(timeoutMs, ERRAND_TIMEOUT_MS);
  const runWith = (observer: Observer, timeoutMs: number, signal: AbortSignal, on = world): Run => ({
    world: on,
    executor: { ...on, observer, timeoutMs },
    arch: options.arch,
    keys,
    signal,
  });
  // What every run says anyway is no news when an errand says it again.
  const debug = (message: string): void => log.debug(message);
  const quiet: Log = {
    debug,
    info: debug,
    warn: ({ message }) => debug(message),
    error: (problem) => log.error(problem),
  };
  const locked = <T>(log: Log, signal: AbortSignal, work: () => Promise<T>): Promise<T> => {
    const stopFeeding = feedWatchdog(clock, notifier);
    return withLock(root, log, signal, () => (stopFeeding(), work())).finally(stopFeeding);
  };
  const errand = <T>(signal: AbortSignal, work: (boot: WorkerBoot, run: Run) => Promise<T>): Promise<T> =>
    locked(quiet, signal, async () =>
      work(await readBootConfig(conf, quiet), runWith(UNOBSERVED, errandMs, signal, { ...world, log: quiet })),
    );

  const convergeOnce = async (signal: AbortSignal): Promise<Converged> => {
    // It begins once the lock is ours, so that a run that waits leaves the other's status alone.
    let progress: Progress | undefined;
    const follow = (): Progress => (progress ??= new Progress({ ...world, notifier, console, timeoutMs }));
    try {
      if (mayHandOver) await refuseIfSwitchedOff(root);
      const boot = await readBootConfig(conf, log, mayHandOver);
      return await locked(log, signal, async () => {
        await follow().begin();
        const node = await converge(boot, cache, { ...runWith(follow(), timeoutMs, signal), mayHandOver });
        await Promise.all([follow().end(node.phase, node.summary), clearDrift(root), markRenewal(root, false)]);
        log.info(node.summary);
        return node;
      });
    } catch (error) {
      const failure = classify(error);
      await (signal.aborted
        ? progress?.end("interrupted", "it was told to stop")
        : follow().end("failed", failure.message, failure));
      throw error;
    }
  };

  return {
    async converge({ once }, signal) {
      const startedAt = clock.monotonic();
      for (let failures = 1; ; failures++) {
        try {
          return await convergeOnce(signal);
        } catch (error) {
          signal.throwIfAborted();
          const failure = classify(error);
          if (once || !failure.retryable || failures - 1 === options.retries) throw failure;
          log.error(failure.within("the run failed and starts again"));
          notifier.alive();
          // A task that met its deadline has done its backing off already.
          const streak = { failures, elapsedMs: clock.monotonic() - startedAt };
          await sleep(
            clock,
            failure.code === "TASK_DEADLINE" ? pollDelay(0, random) : refusalDelay(streak, undefined, random),
            signal,
          );
        }
      }
    },
    completeHook(transition, signal) {
      const { executor } = runWith(UNOBSERVED, options.daemon ? errandMs : timeoutMs, signal);
      return finishTransition(transition, world, executor, signal);
    },
    findDrift: (_, signal) => errand(signal, findDrift),
    renew: ({ expiresAt }, signal) =>
      errand(signal, async (boot, run) => {
        const isOurs = (await loadNodeState(root, quiet).then((state) => state && !state.adopted)) === true;
        return renew(boot, expiresAt, cache, { ...run, mayHandOver: mayHandOver && !isOurs });
      }),
  };
}
