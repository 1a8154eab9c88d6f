import {
  countingLog,
  type Log,
  Metrics,
  type Notifier,
  preferSmallToFast,
  type Runtime,
  skipOptimisers,
} from "@nodeboot/daemon";
import { runAgent } from "../agent/agent.ts";
import { childOperations } from "../agent/child-operations.ts";
import { handOverIn } from "../agent/hand-over.ts";
import { Monitor } from "../agent/monitor.ts";
import { realProbes } from "../agent/probes.ts";
import { serveOrder } from "../agent/serve-order.ts";
import type { Settings } from "../options.ts";
import { KeyPool } from "../pki/keys.ts";
import type { Operations, Order } from "../run/operations.ts";
import type { Host } from "../status/health/index.ts";
import type { Services } from "../system/services.ts";

/** kubelet's two and kube-proxy's. */
const USUAL_KEYS = 3;

export interface Process {
  readonly host: Host;
  /** Made only by a process that does the work, which keeps the agent small. */
  readonly services: (log: Log) => Promise<Services>;
  /** The command that starts this program. */
  readonly self: readonly [string, ...string[]];
}

/** Joins and exits, stays on as the agent, or carries out one order of the agent's. */
export async function join(settings: Settings, { host, services, self }: Process, runtime: Runtime): Promise<void> {
  const operationsFor = async (
    notifier: Pick<Notifier, "status" | "alive">,
    log: Log,
    joining: boolean,
  ): Promise<Operations> => {
    const keys = new KeyPool();
    if (joining) keys.prepare(USUAL_KEYS);
    const { localOperations } = await import("../run/local-operations.ts");
    const operations = localOperations(settings, keys, await services(log), notifier);
    // Last, since Node's own modules lose their code cache once a flag has changed.
    skipOptimisers();
    return operations;
  };

  if (settings["agent-order"]) {
    const order = JSON.parse(settings["agent-order"]) as Order;
    return serveOrder(order, (notifier, log) => operationsFor(notifier, log, order.name === "converge"), runtime);
  }
  if (settings.daemon) return stayAsAgent(settings, host, self, runtime);

  const operations = await operationsFor(runtime.notifier, runtime.log, true);
  const { summary, transition, restartsOwed } = await operations.converge({ once: false }, runtime.signal);
  runtime.notifier.ready(summary);
  if (transition && !(await operations.completeHook(transition, runtime.signal))) {
    runtime.log.info(`${transition.group} has no lifecycle action waiting for this instance`);
  }
  if (restartsOwed) await operations.restartPods(null, runtime.signal);
}

function stayAsAgent(settings: Settings, host: Host, self: Process["self"], given: Runtime): Promise<void> {
  preferSmallToFast();
  const metrics = new Metrics("nodeup", settings, given);
  const counted = { ...given, log: countingLog(given.log, metrics.count) };
  const monitor = new Monitor(host, metrics, counted);
  const runtime = { ...counted, notifier: monitor.notifier };
  const operations = childOperations(self, process.argv.slice(2), runtime, metrics.count);
  const handOver = settings["hand-over"] ? handOverIn(host.root, settings.root !== undefined, runtime) : undefined;
  const onReload = (listener: () => void): unknown => process.on("SIGHUP", listener);
  return monitor.during(() =>
    runAgent({ operations, probes: realProbes(host.root, runtime), handOver, onReload }, runtime),
  );
}
