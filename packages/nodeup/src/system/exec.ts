import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { type Clock, DaemonError, errorMessage, type Log, MiB, NetworkSettings, TimeoutError } from "@nodeboot/daemon";
import { Root } from "./root.ts";

export interface ExecOptions {
  readonly signal: AbortSignal;
  readonly env?: Readonly<Record<string, string>>;
  /** For its stdin, which is otherwise empty. */
  readonly input?: string;
  /** Only a deadline ends it. A stop waits, because ending it half-way would do damage. */
  readonly finishOnStop?: boolean;
}

export interface ExecResult {
  /** Null when a signal ended it. */
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export type Argv = readonly [string, ...string[]];

/** Runs a program without a shell. Rejects only when it could not start or was aborted. */
export type Exec = (argv: Argv, options: ExecOptions) => Promise<ExecResult>;

const KILL_AFTER_MS = 5000;
const OUTPUT_KEPT = 4 * MiB;
const LINES_QUOTED = 6;
const DOWNLOADERS = new Set(["apt-get", "dnf", "ctr", "containerd"]);
/** What systemd gives a unit. */
export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** A child must not be able to speak to systemd in our name. */
export function childEnvironment(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { ...env, NOTIFY_SOCKET: undefined, WATCHDOG_USEC: undefined, WATCHDOG_PID: undefined };
}

export function createExec(env: NodeJS.ProcessEnv, clock: Clock, log: Log, root: Root = new Root("/")): Exec {
  const settings = new NetworkSettings(env, () => root.readText("/etc/environment"));
  // The C locale, because we read what these programs print.
  const fixed = { LC_ALL: "C", PATH: [env.PATH, SYSTEM_PATH].filter(Boolean).join(":") };
  return async ([program, ...args], { signal, env: extra, input, finishOnStop }) => {
    const current = DOWNLOADERS.has(program) ? (await settings.current()).env : env;
    signal.throwIfAborted();
    log.debug(`running ${program} ${args.join(" ")}`);
    // A group of its own, so that an abort reaches its children too.
    const child = spawn(program, args, {
      env: { ...childEnvironment(current), ...fixed, ...extra },
      detached: true,
      stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe"],
    }) as ChildProcessByStdio<Writable | null, Readable, Readable>;
    child.stdin?.on("error", () => {}).end(input);
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) {
      child[name]
        .setEncoding("utf8")
        .on("data", (text: string) => (output[name] = (output[name] + text).slice(-OUTPUT_KEPT)));
    }

    let cancelKill: (() => void) | undefined;
    const abort = (): void => {
      if (finishOnStop && !(signal.reason instanceof TimeoutError)) return log.info(`waiting for ${program} to finish`);
      signalGroup(child.pid, "SIGTERM");
      cancelKill = clock.after(KILL_AFTER_MS, () => {
        signalGroup(child.pid, "SIGKILL");
        // A daemon that left the group may still hold the pipes.
        for (const pipe of [child.stdout, child.stderr]) pipe.destroy();
      });
    };
    signal.addEventListener("abort", abort, { once: true });
    try {
      const [status] = (await once(child, "close")) as [number | null];
      if (cancelKill) throw signal.reason;
      return { status, ...output };
    } catch (cause) {
      signal.throwIfAborted();
      const details = { hint: `check that ${program} is installed`, cause };
      throw new DaemonError("COMMAND_MISSING", `cannot run ${program}: ${errorMessage(cause)}`, details);
    } finally {
      signal.removeEventListener("abort", abort);
      if (cancelKill) signalGroup(child.pid, "SIGKILL");
      cancelKill?.();
    }
  };
}

function signalGroup(pid: number | undefined, signal: NodeJS.Signals): void {
  try {
    if (pid !== undefined) process.kill(-pid, signal);
  } catch {
    // The group has already ended.
  }
}

export class CommandError extends DaemonError {
  readonly result: ExecResult;

  constructor(argv: Argv, result: ExecResult) {
    const tail = (result.stderr.trim() || result.stdout.trim()).split("\n").slice(-LINES_QUOTED).join(" | ");
    const ending = result.status === null ? "was killed" : `exited ${result.status}`;
    super("COMMAND_FAILED", `\`${argv.join(" ")}\` ${ending}: ${tail || "it printed nothing"}`);
    this.result = result;
  }
}

/** Returns the program's stdout, and throws unless it exits 0. */
export async function mustRun(exec: Exec, argv: Argv, options: ExecOptions): Promise<string> {
  const result = await exec(argv, options);
  if (result.status !== 0) throw new CommandError(argv, result);
  return result.stdout;
}
