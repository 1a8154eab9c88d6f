import { backoff, classify, type Runtime, sleep, withScope, withTimeout } from "@nodeboot/daemon";
import type { Converged } from "../join/converge.ts";
import { dutiesFor, type Senses, type Watch } from "./duties.ts";
import type { Passes } from "./passes.ts";

const TICK_MS = 1000;
const DUTY_TIMEOUT_MS = 90_000;
const LONGEST_RETRY_MS = 5 * 60_000;
const LONGEST_DUTY_RETRY_MS = 60_000;

export interface AgentInputs {
  readonly passes: Passes;
  readonly senses: Senses;
  /** The last resort for a failure before READY. It reports READY itself. */
  readonly handOver?: ((error: unknown, signal: AbortSignal) => Promise<void>) | undefined;
  /** Registers the one listener for SIGHUP. */
  readonly onReload: (listener: () => void) => void;
}

type Restart = Parameters<Watch["restart"]>[0];

class Restarting extends Error {
  readonly why: Restart;

  constructor(why: Restart) {
    super("restarting");
    this.why = why;
  }
}

/** Converges, reports READY, and keeps watch until the signal aborts. Only a failure before READY ends it sooner. */
export async function runAgent(inputs: AgentInputs, runtime: Runtime): Promise<void> {
  const { notifier, log, clock, random } = runtime;
  let restart: (why: Restart) => void = () => {};
  inputs.onReload(() => restart({ reason: "asked to reload" }));

  let [node, ready, failures, renewNotBefore] = [undefined as Converged | undefined, false, 0, 0];
  const convergeAndWatch = async (signal: AbortSignal): Promise<never> => {
    while (!node) {
      try {
        node = await inputs.passes.converge(null, signal);
      } catch (error) {
        if (signal.aborted) throw error;
        if (!ready) {
          if (!inputs.handOver) throw error;
          await inputs.handOver(error, signal);
          // The node is kOps's now. We stay only because active means configured.
          await idle(Infinity, runtime, signal);
        }
        // The node works as it is, so the agent stays.
        const failure = classify(error).within("cannot converge again");
        log.error(failure);
        notifier.status(failure.message);
        await idle(failure.retryable ? backoff(++failures, 5000, LONGEST_RETRY_MS, random) : Infinity, runtime, signal);
      }
    }
    notifier.ready(node.summary);
    [ready, failures] = [true, 0];
    return keepWatch(node, { ...inputs, restart, renewNotBefore }, runtime, signal);
  };

  while (!runtime.signal.aborted) {
    try {
      await withScope(runtime.signal, (signal, abort) => {
        restart = (why) => abort(new Restarting(why));
        return convergeAndWatch(signal);
      });
    } catch (error) {
      if (runtime.signal.aborted) return;
      if (!(error instanceof Restarting)) throw error;
      node = "node" in error.why ? error.why.node : undefined;
      if ("reason" in error.why) log.info(`${error.why.reason}; converging again`);
      // A controller that issues short-lived certificates must not have kubelet restarted over and over.
      if (node) renewNotBefore = clock.monotonic() + (node.expiresAt - clock.now()) / 2;
    }
  }
}

/** Runs the duties one at a time. The watchdog is fed between them, so one that is stuck starves it. */
async function keepWatch(
  node: Converged,
  { passes, senses, restart, renewNotBefore }: AgentInputs & Pick<Watch, "restart"> & { renewNotBefore: number },
  runtime: Runtime,
  signal: AbortSignal,
): Promise<never> {
  const { notifier, clock, random, log } = runtime;
  const remarks = new Map<string, string>();
  const remark = (topic: string, text: string): void => {
    remarks.set(topic, text);
    notifier.status([...remarks.values(), node.summary].filter(Boolean).join("; "));
  };
  const duties = Object.entries(
    dutiesFor(node, { passes, senses, clock, random, log, remark, restart }, renewNotBefore),
  );
  const schedule = duties.map(([name, step]) => ({ name, step, dueAt: 0, failures: 0 }));
  for (;;) {
    for (const duty of schedule) {
      if (clock.monotonic() < duty.dueAt) continue;
      let waitMs: number;
      try {
        waitMs = await withTimeout(clock, DUTY_TIMEOUT_MS, signal, duty.step);
        duty.failures = 0;
      } catch (error) {
        signal.throwIfAborted();
        log.warn(classify(error).within(duty.name));
        waitMs = backoff(++duty.failures, 2000, LONGEST_DUTY_RETRY_MS, random);
      }
      duty.dueAt = clock.monotonic() + waitMs;
      notifier.alive();
    }
    await idle(Math.min(...schedule.map(({ dueAt }) => dueAt)) - clock.monotonic(), runtime, signal);
  }
}

async function idle(ms: number, { clock, notifier }: Runtime, signal: AbortSignal): Promise<void> {
  const until = clock.monotonic() + ms;
  do {
    await sleep(clock, Math.max(0, Math.min(TICK_MS, Math.ceil(until - clock.monotonic()))), signal);
    notifier.alive();
  } while (clock.monotonic() < until);
}
