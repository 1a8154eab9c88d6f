import { classify, logStackOnce, type Notifier, type Runtime, withScope } from "@nodeboot/daemon";
import type { Order, Passes, Report } from "./passes.ts";

/** The child's side of childPasses: carries out one order and reports to the agent. */
export async function serveOrder(
  { pass, argument }: Order,
  passesFor: (notifier: Pick<Notifier, "status" | "alive">) => Promise<Passes>,
  { signal: parent, log }: Runtime,
): Promise<void> {
  const send = (report: Report): Promise<unknown> =>
    new Promise((resolve) => process.send?.(report, resolve) ?? resolve(null));
  try {
    const result = await withScope(parent, async (signal, abort) => {
      const orphaned = (): void => abort(new Error("the agent has ended this pass"));
      if (process.connected) process.once("disconnect", orphaned);
      else orphaned();
      const passes = await passesFor({
        status: (status) => void send({ status }),
        alive: () => void send({ alive: true }),
      });
      return passes[pass](argument as never, signal);
    });
    await send({ result });
  } catch (error) {
    const failure = classify(error);
    if (process.connected && !parent.aborted) logStackOnce(log, failure);
    const { code, message, retryable, hint } = failure;
    await send({ failure: { code, message, retryable, hint } });
  }
}
