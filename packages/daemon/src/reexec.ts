import { statSync } from "node:fs";
import { isSea } from "node:sea";

/** The command that starts this program. */
export const OWN_COMMAND: readonly [string, ...string[]] = [
  process.execPath,
  ...(isSea() ? [] : process.argv.slice(1, 2)),
];

export const STATE_VARIABLE = "NODEBOOT_REEXEC_STATE";

/** With this, glibc gives back what V8 has used to parse the program. It is read only as a process starts. */
const MALLOC_SETTING = "MALLOC_MMAP_THRESHOLD_";

type Execve = (file: string, args: readonly string[], env: NodeJS.ProcessEnv) => never;

/** Replaces a process with a new one of the same program and PID, which gives all its memory back to the system. */
export interface Reexec {
  /** What the process before this one passed on, if there was one. */
  readonly inherited: unknown;
  /** False before Node 22.15, and once another build has been installed, which only a restart may start. */
  isPossible(): boolean;
  /** `state` is read at the last moment. It returns only if the process has been told to stop. */
  run(state: () => object): Promise<void>;
}

/** Call it before any child is started, since it takes the inherited state out of the environment. */
export function createReexec(flush: () => Promise<void>, signal: AbortSignal): Reexec {
  const { env, execve } = process as NodeJS.Process & { execve?: Execve };
  const inherited: unknown = JSON.parse(env[STATE_VARIABLE] ?? "null") ?? undefined;
  if (inherited) for (const name of [STATE_VARIABLE, MALLOC_SETTING]) delete env[name];
  const ownFiles = (): string => OWN_COMMAND.map((path) => stampOf(path)).join();
  const atStart = ownFiles();
  return {
    inherited,
    isPossible: () => execve !== undefined && ownFiles() === atStart,
    async run(state) {
      await flush();
      if (signal.aborted) return;
      const [program, ...script] = OWN_COMMAND;
      // An executable has its flags for Node built in.
      const args = [program, ...(isSea() ? [] : process.execArgv), ...script, ...process.argv.slice(2)];
      execve?.(program, args, { ...env, [MALLOC_SETTING]: "32768", [STATE_VARIABLE]: JSON.stringify(state()) });
    },
  };
}

function stampOf(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return `${stats?.ino} ${stats?.size} ${stats?.mtimeMs} ${stats?.mode}`;
}
