import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export interface Result {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

const SSH_FAILED = 255;
const SSH_OPTIONS = [
  "BatchMode=yes",
  "ConnectTimeout=20",
  "IdentitiesOnly=yes",
  "KexAlgorithms=curve25519-sha256",
  "LogLevel=ERROR",
  "ServerAliveInterval=20",
  "StrictHostKeyChecking=no",
  "UserKnownHostsFile=/dev/null",
].map((option) => `-o${option}`);

/** A booted container or virtual machine, as root sees it over ssh. Commands get its /etc/environment. */
export class Guest {
  readonly address: string;
  readonly #sshKey: string;

  constructor(address: string, sshKey: string) {
    this.address = address;
    this.#sshKey = sshKey;
  }

  async attempt(script: string, input: string | Buffer = ""): Promise<Result> {
    const ssh = spawn("ssh", ["-F/dev/null", "-i", this.#sshKey, ...SSH_OPTIONS, `root@${this.address}`, script]);
    ssh.stdin.on("error", () => ssh.stdin.destroy()).end(input);
    const [stdout, stderr, [status]] = await Promise.all([text(ssh.stdout), text(ssh.stderr), once(ssh, "close")]);
    return { status, stdout, stderr };
  }

  /** The trimmed output. Rejects at the first command that fails. */
  async sh(script: string, input?: string | Buffer): Promise<string> {
    const { status, stdout, stderr } = await this.attempt(`set -e; ${script}`, input);
    if (status !== 0) throw new Error(`exit ${status} from: ${script}\n${stdout}${stderr}`);
    return stdout.trim();
  }

  /** Repeats the script until it succeeds, through a boot too. A timeout shows the end of the journal. */
  async until(script: string, timeoutMs = 120_000): Promise<string> {
    for (const deadline = performance.now() + timeoutMs; ;) {
      const began = performance.now();
      const { status, stdout, stderr } = await this.attempt(script);
      if (status === 0) return stdout.trim();
      if (performance.now() >= deadline) {
        const state = await this.attempt("systemctl list-jobs; journalctl -b -n 80 --facility=daemon");
        throw new Error(`still failing after ${timeoutMs} ms: ${script}\n${stdout}${stderr}${state.stdout}`);
      }
      // The slower the guest, the more the asking takes from what is awaited.
      await sleep(status === SSH_FAILED ? 700 : Math.min(700 + 2 * (performance.now() - began), 8000));
    }
  }

  /** A unit's properties, as `systemctl show` names them. */
  async show(unit: string): Promise<Record<string, string>> {
    const lines = (await this.sh(`systemctl show ${unit}`)).split("\n");
    return Object.fromEntries(lines.map((line) => line.split(/=(.*)/s, 2)));
  }

  /** The messages of this boot that the given options of journalctl select. */
  journal(options = ""): Promise<string> {
    return this.sh(`journalctl --boot --quiet --output=cat ${options}`);
  }
}
