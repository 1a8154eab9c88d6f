import { classify, type Runtime, sleep } from "@nodeboot/daemon";
import { AssetCache } from "../assets/cache.ts";
import type { Observer } from "../executor/executor.ts";
import { POLL_MS } from "../executor/retry-policy.ts";
import { readBootConfig } from "../join/config-files.ts";
import { finishTransition } from "../join/lifecycle.ts";
import { converge } from "../join/converge.ts";
import type { World } from "../join/world.ts";
import { DEFAULT_CONF, type Options } from "../options.ts";
import type { KeyPool } from "../pki/keys.ts";
import { withLock } from "../state/lock.ts";
import { CACHE_DIRECTORY } from "../state/paths.ts";

/** Runs until the node is configured, an error is permanent, or the retries are used up. */
export async function join(
  options: Options,
  keys: KeyPool,
  world: World,
  { notifier, signal }: Runtime,
): Promise<void> {
  const { root, clock, log } = world;
  const observer: Observer = {
    started: () => {},
    finished: () => {},
    failed: (job, error) => notifier.status(`waiting: ${job.id}: ${error.message}`),
  };
  const executor = { ...world, observer, timeoutMs: options["task-timeout"] };
  const cache = new AssetCache({ ...world, directory: options.cache ?? (await root.locate(CACHE_DIRECTORY)) });
  notifier.status("joining");
  for (let retriesLeft = options.retries; ; retriesLeft--) {
    try {
      const boot = await readBootConfig(options.conf ?? (await root.locate(DEFAULT_CONF)), log);
      const { summary, transition } = await withLock(root, log, signal, () =>
        converge(boot, cache, { world, executor, arch: options.arch, keys, signal }),
      );
      log.info(summary);
      notifier.ready(summary);
      if (transition) await finishTransition(transition, world, executor, signal);
      return;
    } catch (error) {
      signal.throwIfAborted();
      const failure = classify(error);
      if (!failure.retryable || retriesLeft === 0) throw failure;
      log.error(failure.within("the run failed and starts again"));
      await sleep(clock, POLL_MS, signal);
    }
  }
}
