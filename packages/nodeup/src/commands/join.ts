import { type Notifier, preferSmallToFast, type Runtime, skipOptimisers } from "@nodeboot/daemon";
import { runAgent } from "../agent/agent.ts";
import { childOperations } from "../agent/child-operations.ts";
import { handOverIn } from "../agent/hand-over.ts";
import { realProbes } from "../agent/probes.ts";
import { serveOrder } from "../agent/serve-order.ts";
import type { Settings } from "../options.ts";
import { KeyPool } from "../pki/keys.ts";
import type { Operations, Order } from "../run/operations.ts";
import type { Root } from "../system/root.ts";
import type { Services } from "../system/services.ts";

/** kubelet's two and kube-proxy's. */
const USUAL_KEYS = 3;

export interface Process {
  readonly root: Root;
  /** Made only by a process that does the work, which keeps the agent small. */
  readonly services: () => Promise<Services>;
  /** The command that starts this program. */
  readonly self: readonly [string, ...string[]];
}

/** Joins and exits, stays on as the agent, or carries out one order of the agent's. */
export async function join(settings: Settings, { root, services, self }: Process, runtime: Runtime): Promise<void> {
  const operationsFor = async (notifier: Pick<Notifier, "status" | "alive">, joining: boolean): Promise<Operations> => {
    const keys = new KeyPool();
    if (joining) keys.prepare(USUAL_KEYS);
    const { localOperations } = await import("../run/local-operations.ts");
    const operations = localOperations(settings, keys, await services(), notifier);
    // Last, since Node's own modules lose their code cache once a flag has changed.
    skipOptimisers();
    return operations;
  };

  if (settings["agent-order"]) {
    const order = JSON.parse(settings["agent-order"]) as Order;
    return serveOrder(order, (notifier) => operationsFor(notifier, order.name === "converge"), runtime);
  }
  if (settings.daemon) {
    preferSmallToFast();
    const operations = childOperations(self, process.argv.slice(2), runtime);
    const handOver = settings["hand-over"] ? handOverIn(root, settings.root !== undefined, runtime) : undefined;
    const onReload = (listener: () => void): unknown => process.on("SIGHUP", listener);
    return runAgent({ operations, probes: realProbes(root, runtime), handOver, onReload }, runtime);
  }
  const operations = await operationsFor(runtime.notifier, true);
  const { summary, transition, restartsOwed } = await operations.converge({ once: false }, runtime.signal);
  runtime.notifier.ready(summary);
  if (transition && !(await operations.completeHook(transition, runtime.signal))) {
    runtime.log.info(`${transition.group} has no lifecycle action waiting for this instance`);
  }
  if (restartsOwed) await operations.restartPods(null, runtime.signal);
}
