import { fstatSync } from "node:fs";
import type { Writable } from "node:stream";
import winston from "winston";
import type { Clock } from "./clock.ts";
import { formatDuration } from "./duration.ts";
import type { ErrorCode } from "./error-codes.ts";
import { printable, redact } from "./redact.ts";

/** A DaemonError is one of these. */
export interface Problem {
  readonly code: ErrorCode;
  readonly message: string;
  readonly hint?: string | undefined;
  readonly cause?: unknown;
}

export interface Log {
  /** Shown from `--v=2`. */
  debug(message: string): void;
  info(message: string): void;
  /** Repeats are counted, not printed. `sameAs` stands in for a message that holds a changing time or count. */
  warn(problem: Problem, sameAs?: string): void;
  error(problem: Problem, sameAs?: string): void;
}

export interface LogOptions {
  readonly stream: Writable;
  readonly clock: Clock;
  readonly verbosity: number;
  /** The journal stamps lines itself, and reads a priority from the start of each. */
  readonly journal: boolean;
}

const PRIORITIES = { error: 3, warning: 4, info: 6, debug: 7 };
type Level = keyof typeof PRIORITIES;
const REPEAT_SUMMARY_MS = 60_000;
const PROBLEMS_REMEMBERED = 200;

export function describeProblem({ code, message, hint }: Problem): string {
  return `${message} code=${code}${hint ? ` next: ${hint}` : ""}`;
}

const stacksShown = new WeakMap<Log, Set<string>>();

/** Says where an UNEXPECTED error was thrown, once for each place. */
function logStackOnce(log: Log, { code, cause }: Problem): void {
  if (code !== "UNEXPECTED" || !(cause instanceof Error)) return;
  // Without the message, which may differ each time.
  const frames = cause.stack?.match(/^ +at .*/gm)?.join("\n");
  const shown = stacksShown.get(log) ?? new Set<string>();
  if (!frames || shown.has(frames) || shown.size >= PROBLEMS_REMEMBERED) return;
  stacksShown.set(log, shown.add(frames));
  log.info(`the unexpected ${cause.name} was thrown\n${frames}`);
}

export function stderrIsJournal(env: NodeJS.ProcessEnv): boolean {
  const { dev, ino } = fstatSync(2);
  return env.JOURNAL_STREAM === `${dev}:${ino}`;
}

export function createLog({ stream, clock, verbosity, journal }: LogOptions): Log {
  const prefix = (level: Level): string =>
    journal ? `<${PRIORITIES[level]}>` : `${new Date(clock.now()).toISOString().slice(11, 23)} ${level.padEnd(7)} `;
  const logger = winston.createLogger({
    levels: PRIORITIES,
    level: verbosity >= 2 ? "debug" : "info",
    format: winston.format.printf(({ level, message }) =>
      redact(String(message))
        .trimEnd()
        .split(/\r\n|[\r\n]/)
        .map((line) => prefix(level as Level) + printable(line))
        .join("\n"),
    ),
    transports: [new winston.transports.Stream({ stream })],
  });

  const seen = new Map<string, { firstAt: number; lastAt: number; printedAt: number; repeats: number }>();
  const report = (level: Level, problem: Problem, sameAs = problem.message): void => {
    const key = `${level} ${problem.code} ${sameAs}`;
    const now = clock.monotonic();
    const last = seen.get(key);
    if (last && now - last.printedAt < REPEAT_SUMMARY_MS) {
      last.repeats++;
      last.lastAt = now;
      return;
    }
    seen.delete(key);
    const firstAt = last && now - last.lastAt < REPEAT_SUMMARY_MS ? last.firstAt : now;
    seen.set(key, { firstAt, lastAt: now, printedAt: now, repeats: 0 });
    if (seen.size > PROBLEMS_REMEMBERED) seen.delete(seen.keys().next().value ?? key);
    const lasted = last && firstAt < last.printedAt ? `; failing for ${formatDuration(now - firstAt)}` : "";
    const count = last?.repeats
      ? ` (${last.repeats + 1} times in ${formatDuration(now - last.printedAt)}${lasted})`
      : "";
    logger.log(level, describeProblem({ code: problem.code, message: problem.message + count, hint: problem.hint }));
    logStackOnce(log, problem);
  };

  const log: Log = {
    // winston formats a line before it looks at its level.
    debug: (message) => void (logger.level === "debug" && logger.log("debug", message)),
    info: (message) => void logger.log("info", message),
    warn: (problem, sameAs) => report("warning", problem, sameAs),
    error: (problem, sameAs) => report("error", problem, sameAs),
  };
  return log;
}

/** Tells `count` the code of every warning and error, repeats included. */
export function countingLog(log: Log, count: (code: string) => void): Log {
  return {
    debug: (message) => log.debug(message),
    info: (message) => log.info(message),
    warn(problem, sameAs) {
      count(problem.code);
      log.warn(problem, sameAs);
    },
    error(problem, sameAs) {
      count(problem.code);
      log.error(problem, sameAs);
    },
  };
}

export const SILENT_LOG: Log = { debug() {}, info() {}, warn() {}, error() {} };
