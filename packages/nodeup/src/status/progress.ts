import {
  BUILD,
  type Clock,
  DaemonError,
  errorMessage,
  type Log,
  type Notifier,
  type Problem,
  redact,
} from "@nodeboot/daemon";
import type { Job, Observer } from "../executor/executor.ts";
import type { Root } from "../system/root.ts";
import type { SerialConsole } from "./console.ts";
import { keepSlowestRun, lastRunFile, type RunStatus, type TaskStatus } from "./files.ts";
import { failedTask } from "./last-run.ts";
import { recordRunEnd, recordRunStart } from "./timings.ts";

const TICK_MS = 1000;
const STUCK_AFTER_MS = 20_000;
// Time for an aborted child to be killed and reaped.
const OVERDUE_SLACK_MS = 30_000;
const NAMES_SHOWN = 3;

export interface ProgressOutputs {
  readonly root: Root;
  readonly clock: Clock;
  readonly log: Log;
  readonly notifier: Pick<Notifier, "status" | "alive">;
  readonly console: Pick<SerialConsole, "resume" | "stuck" | "settled" | "flushed">;
  readonly timeoutMs: number;
}

/** Follows one run, and tells systemd, the status file and, when it is stuck, the serial console. */
export class Progress implements Observer {
  readonly #outputs: ProgressOutputs;
  readonly #startedAt: { wall: number; monotonic: number };
  readonly #tasks = new Map<string, TaskStatus>();
  readonly #running = new Set<TaskStatus>();
  /** Ids, each with its place in the order of ending. */
  readonly #ended = new Map<string, number>();
  #lastEnded: string | undefined;
  #cancelTick = (): void => {};
  #writing: Promise<void>;

  constructor(outputs: ProgressOutputs) {
    this.#outputs = outputs;
    this.#startedAt = { wall: outputs.clock.now(), monotonic: outputs.clock.monotonic() };
    this.#writing = this.#takeOver().catch((error: unknown) => this.#cannotWrite(error));
    this.#scheduleTick();
  }

  /** Call it before any change, or the last run's success would stand for a machine that is half changed. */
  begin(): Promise<void> {
    this.#save("joining", "the run has begun", undefined);
    return this.#writing;
  }

  started({ id, kind, after }: Job): void {
    const placeOf = (other: string): number => this.#ended.get(other) ?? -1;
    // A task with no dependencies has waited for the steps before the plan.
    const waitedFor = after.length > 0 ? after.reduce((a, b) => (placeOf(a) > placeOf(b) ? a : b)) : this.#lastEnded;
    const task = { id, kind, startMs: this.#elapsed(), waitedFor, failures: 0 };
    this.#tasks.set(id, task);
    this.#running.add(task);
  }

  failed({ id }: Job, error: DaemonError): void {
    const task = this.#tasks.get(id);
    if (!task) return;
    const isNews = task.lastError?.code !== error.code;
    task.failures++;
    task.lastError = plain(error);
    if (isNews) this.#show();
  }

  finished({ id }: Job): void {
    const task = this.#tasks.get(id);
    if (!task) return;
    task.endMs = this.#elapsed();
    this.#running.delete(task);
    this.#lastEnded = id;
    this.#ended.set(id, this.#ended.size);
  }

  async end(phase: RunStatus["phase"], summary: string, failure?: Problem): Promise<void> {
    const { console, root, clock } = this.#outputs;
    this.#cancelTick();
    await this.#writing;
    // A deadline is only the messenger.
    if (failure)
      console.stuck({
        ...plain(failure),
        code: failure.cause instanceof DaemonError ? failure.cause.code : failure.code,
      });
    else if (phase !== "interrupted") console.settled(phase, summary);
    const ended = { phase, tasks: [...this.#tasks.values()] };
    this.#writing = this.#writing
      .then(() => recordRunEnd(root, ended, clock))
      .catch((error: unknown) => this.#cannotWrite(error));
    this.#save(phase, summary, failure);
    await Promise.all([this.#writing, console.flushed()]);
  }

  async #takeOver(): Promise<void> {
    const { root, clock, console } = this.#outputs;
    const [last, { settledAt }] = [await lastRunFile.read(root), await recordRunStart(root, clock)];
    const stuckOn = failedTask(last)?.lastError;
    const wasTold = last && (last.phase === "failed" || last.elapsedMs >= STUCK_AFTER_MS);
    console.resume(settledAt !== undefined, wasTold ? (last.problem ?? stuckOn)?.code : undefined);
    await keepSlowestRun(root);
  }

  #elapsed(): number {
    return Math.round(this.#outputs.clock.monotonic() - this.#startedAt.monotonic);
  }

  #scheduleTick(): void {
    const { clock, notifier, timeoutMs } = this.#outputs;
    this.#cancelTick = clock.after(TICK_MS, () => {
      // Waiting within a deadline is progress. A task that has outlived its own is beyond our help.
      const overdueFrom = this.#elapsed() - timeoutMs - OVERDUE_SLACK_MS;
      if ([...this.#running].every(({ startMs }) => startMs > overdueFrom)) notifier.alive();
      for (const { id, startMs, lastError } of this.#running) {
        if (lastError && this.#elapsed() - startMs >= STUCK_AFTER_MS)
          this.#outputs.console.stuck({ ...lastError, message: `${id}: ${lastError.message}` });
      }
      this.#show();
      this.#scheduleTick();
    });
  }

  #show(): void {
    const running = [...this.#running];
    const waiting = running.find(({ lastError }) => lastError);
    const names = running.slice(0, NAMES_SHOWN).map(({ id }) => id);
    const summary = waiting
      ? `waiting for ${waiting.id}: ${waiting.lastError?.message}`
      : `${this.#tasks.size - running.length} tasks done; at work on ${names.join(", ") || "the plan"}`;
    this.#outputs.notifier.status(summary);
    this.#save("joining", summary, waiting?.lastError);
  }

  #save(phase: RunStatus["phase"], summary: string, problem: Problem | undefined): void {
    const { root } = this.#outputs;
    const run = {
      pid: process.pid,
      build: BUILD,
      phase,
      summary: redact(summary),
      problem: problem && plain(problem),
      startedAt: this.#startedAt.wall,
    };
    this.#writing = this.#writing
      .then(() =>
        lastRunFile.write(root, { version: 1, ...run, elapsedMs: this.#elapsed(), tasks: [...this.#tasks.values()] }),
      )
      .catch((error: unknown) => this.#cannotWrite(error));
  }

  #cannotWrite(error: unknown): void {
    this.#outputs.log.debug(`cannot write the status: ${errorMessage(error)}`);
  }
}

function plain({ code, message, hint }: Problem): Problem {
  return { code, message: redact(message), hint };
}
