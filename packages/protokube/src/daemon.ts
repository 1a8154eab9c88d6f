import { countingLog, DaemonError, type Log, Metrics, type Problem, type Runtime, withScope } from "@nodeboot/daemon";
import { findCluster } from "./cluster.ts";
import type { Effects } from "./effects.ts";
import { createKeepers, describeSets } from "./keepers.ts";
import { persist, repeat, type Schedule } from "./loop.ts";
import { reasonToIdle } from "./no-zone.ts";
import { notGranted } from "./not-granted.ts";
import type { RecordKeeper } from "./record/keeper.ts";
import { ServiceStatus } from "./service-status.ts";
import { isWrongSetting, type Settings } from "./settings.ts";
import { StatusRecorder } from "./status/recorder.ts";

// Expected wherever several writers share a zone, and mended by the next attempt.
const ROUTINE_FAILURES = ["RECORD_CHANGED", "AWS_THROTTLED", "RECORD_VANISHED"];

/** Keeps every name until the signal aborts. Stopping withdraws nothing: the controller may well still be serving. */
export async function runDaemon(settings: Settings, effects: Effects, given: Runtime): Promise<void> {
  const metrics = new Metrics("protokube", settings, given);
  const runtime = { ...given, log: countingLog(given.log, metrics.count) };
  const { notifier, log, signal } = runtime;
  // Ready at once, so that a fault in AWS cannot hold up the boot.
  notifier.ready("finding the cluster");
  const status = await StatusRecorder.open(effects, settings, runtime, metrics);
  const startup: Schedule = {
    ...runtime,
    beat: () => notifier.alive(),
    endsOn: isWrongSetting,
    failed(failure) {
      logFailure(log, failure);
      notifier.status(`retrying: ${failure.message}`);
      status.cannotStart(failure);
    },
  };
  try {
    const cloud = await persist(startup, () => effects.connect(signal));
    const cluster = settings["cluster-id"] ?? (await persist(startup, () => findCluster(cloud, signal)));
    const keepers = await createKeepers(cluster, cloud, settings, effects, runtime, status);
    const names = keepers.map(({ target }) => target.name);
    status.started(cluster, names);
    const service = new ServiceStatus(notifier, names);
    const intervalMs = settings["dns-update-interval"];
    const idleIfZoneless = async (): Promise<void> => {
      const reason = await reasonToIdle(cluster, effects.hostsFile);
      if (reason)
        throw new DaemonError("NO_HOSTED_ZONE", `${reason}, so there is no record to keep; idling`, {
          retryable: false,
        });
    };
    const advise = (failure: DaemonError): Problem | undefined =>
      notGranted(failure, cloud.partition, settings.zone.id);
    await withScope(signal, (signal) =>
      Promise.all(
        keepers.map((keeper) =>
          keep(keeper, { intervalMs, service, status, idleIfZoneless, advise }, { ...runtime, signal }),
        ),
      ),
    ).catch((error: unknown) => {
      if (!(error instanceof DaemonError && error.code === "NO_HOSTED_ZONE")) throw error;
      log.info(error.message);
      notifier.status(error.message);
      return repeat(startup, 30_000, () => Promise.resolve(status.idling(error.message)));
    });
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await status.stopped();
  }
}

interface Shared {
  readonly intervalMs: number;
  readonly service: ServiceStatus;
  readonly status: StatusRecorder;
  readonly idleIfZoneless: () => Promise<void>;
  readonly advise: (failure: DaemonError) => Problem | undefined;
}

/** Each name has its own loop and backoff, so that one that fails does not hold up another. */
function keep(
  keeper: RecordKeeper,
  { intervalMs, service, status, idleIfZoneless, advise }: Shared,
  runtime: Runtime,
): Promise<never> {
  const { log, signal } = runtime;
  const { name } = keeper.target;
  let announced: string | undefined;
  let saidLeftAlone: string | undefined;
  const schedule: Schedule = {
    ...runtime,
    beat: () => service.beat(name),
    endsOn: (failure) => isWrongSetting(failure) || failure.code === "NO_HOSTED_ZONE",
    failed(failure) {
      // Every name would say the same of a denial, or of an account without the zone.
      if (failure.code === "AWS_DENIED") log.error(failure);
      else if (failure.code !== "ZONE_NOT_FOUND") logFailure(log, failure.within(`cannot keep ${name}`));
      else if (service.firstToSay(failure.code)) log.warn(failure.within("idling until there is a zone"));
      const advice = advise(failure);
      if (advice && service.firstToSay(advice.code)) log.warn(advice);
      service.show(name, `retrying ${name}: ${failure.message}`, true);
      status.failed(name, failure);
      announced = undefined;
    },
  };
  return repeat(schedule, intervalMs, async (now) => {
    if (announced === undefined) await idleIfZoneless();
    const result = await keeper.pass(now, signal);
    status.passed(name, result);
    const { conflicts, censusFailure, leftAlone } = result;
    for (const conflict of conflicts) logFailure(log, conflict);
    if (censusFailure) log.warn(censusFailure);
    const sets = describeSets(name, result).join("; ");
    const summary = leftAlone ?? (sets && conflicts.length === 0 ? `keeping ${sets}` : "");
    if (summary && summary !== announced && summary !== saidLeftAlone) log.info(summary);
    [announced, saidLeftAlone] = [summary, leftAlone];
    const problems = [...conflicts, ...(censusFailure ? [censusFailure] : [])].map(({ message }) => message);
    service.show(name, [...problems, summary].filter(Boolean).join("; "), problems.length > 0);
  });
}

function logFailure(log: Log, failure: DaemonError): void {
  if (ROUTINE_FAILURES.includes(failure.code)) log.warn(failure);
  else log.error(failure);
}
