import { type ChildProcess, spawn } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { until } from "../testing/until.ts";

export interface RunResult {
  /** Null when a signal ended it. */
  readonly status: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface RunOptions {
  readonly executable: string;
  readonly args: readonly string[];
  /** The whole environment, but for the loopback guard. */
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
  readonly notifyFile: string;
}

const PRELOAD = fileURLToPath(new URL("../../guard/preload.cjs", import.meta.url));

/** Throws unless every `--root` names a directory other than `/`, and there is one. */
export function requireRoot(args: readonly string[], cwd: string): void {
  const roots = args.flatMap((arg, at) => {
    const match = /^--?root(?:=(.*))?$/s.exec(arg);
    return match ? [match[1] ?? args[at + 1] ?? ""] : [];
  });
  const real = (path: string): string => (existsSync(path) ? realpathSync(path) : path);
  if (roots.length === 0 || roots.some((root) => root === "" || real(resolve(cwd, root)) === "/")) {
    throw new Error("refusing to start nodeup without --root set to a scratch directory");
  }
}

/** A program that was started, confined to loopback. */
export class Run {
  stdout = "";
  stderr = "";
  /** Undefined while it runs. */
  result: RunResult | undefined;
  readonly exited: Promise<RunResult>;
  readonly child: ChildProcess;
  readonly #notifyFile: string;

  constructor({ executable, args, env, cwd, notifyFile }: RunOptions) {
    if (basename(executable) === "nodeup") requireRoot(args, cwd);
    if (!existsSync(executable)) throw new Error(`${executable} does not exist; run npm run build`);
    this.#notifyFile = notifyFile;
    const guarded = { ...env, NODE_OPTIONS: `--require ${JSON.stringify(PRELOAD)} ${env.NODE_OPTIONS ?? ""}`.trim() };
    const assignments = Object.entries(guarded).map(([name, value]) => `${name}=${value}`);
    // tap adds its loaders to the environment of every child, and env -i takes them out again.
    const child = spawn("/usr/bin/env", ["-i", ...assignments, executable, ...args], {
      cwd,
      stdio: ["ignore", "pipe", "pipe"],
    });
    child.stdout.setEncoding("utf8").on("data", (text: string) => (this.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (this.stderr += text));
    this.child = child;
    this.exited = new Promise((done, fail) => {
      child.on("error", fail).on("close", (status, signal) => {
        done((this.result = { status, signal, stdout: this.stdout, stderr: this.stderr }));
      });
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  /** The arguments of each call to systemd-notify, if the machine's `notify` was on. */
  get notifications(): string[] {
    return existsSync(this.#notifyFile) ? readFileSync(this.#notifyFile, "utf8").split("\n").slice(0, -1) : [];
  }

  /** The first line of stderr that matches, past or future. Fails, with the log, if the program ends without one. */
  async waitForLog(pattern: string | RegExp, timeoutMs = 20_000): Promise<string> {
    const matches = (line: string): boolean =>
      typeof pattern === "string" ? line.includes(pattern) : line.search(pattern) >= 0;
    const find = (): string | undefined => this.stderr.split("\n").find(matches);
    const deadline = performance.now() + timeoutMs;
    await until(() => find() ?? this.result ?? performance.now() > deadline, Infinity);
    const line = find();
    if (line !== undefined) return line;
    const when = this.result
      ? `before it ended with ${this.result.status ?? this.result.signal}`
      : `in ${timeoutMs} ms`;
    throw new Error(`no log line matched ${String(pattern)} ${when}:\n${this.stderr}`);
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<RunResult> {
    this.signal(signal);
    return this.exited;
  }
}
