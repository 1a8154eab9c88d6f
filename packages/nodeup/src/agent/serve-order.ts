import {
  classify,
  countingLog,
  type Log,
  logStackOnce,
  type Notifier,
  type Runtime,
  withScope,
} from "@nodeboot/daemon";
import type { OperationName, Operations, Order, Report } from "../run/operations.ts";

/** The child's side of childOperations: carries out one order and reports to the agent. */
export async function serveOrder<Name extends OperationName>(
  { name, argument }: Order<Name>,
  operationsFor: (notifier: Pick<Notifier, "status" | "alive">, log: Log) => Promise<Operations>,
  { signal: parent, log }: Runtime,
): Promise<void> {
  const send = (report: Report<Name>): Promise<unknown> =>
    new Promise((resolve) => process.send?.(report, resolve) ?? resolve(null));
  try {
    const result = await withScope(parent, async (signal, abort) => {
      const orphaned = (): void => abort(new Error("the agent has ended this operation"));
      if (process.connected) process.once("disconnect", orphaned);
      else orphaned();
      const operations = await operationsFor(
        {
          status: (status) => void send({ status }),
          alive: () => void send({ alive: true }),
        },
        countingLog(log, (counted) => void send({ counted })),
      );
      return operations[name](argument, signal);
    });
    await send({ result });
  } catch (error) {
    const failure = classify(error);
    if (process.connected && !parent.aborted) logStackOnce(log, failure);
    const { code, message, retryable, hint } = failure;
    await send({ failure: { code, message, retryable, hint } });
  }
}
