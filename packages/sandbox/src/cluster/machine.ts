import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Cloud } from "../cloud/cloud.ts";
import { ImdsServer } from "../cloud/imds.ts";
import type { Instance } from "../cloud/instance.ts";
import { Run } from "./run.ts";

/** What a machine needs of the sandbox. */
export interface Surroundings {
  readonly cloud: Cloud;
  readonly directory: string;
  readonly distDirectory: string;
  readonly aws: { readonly url: string };
  readonly s3: { readonly url: string };
  readonly dns: { readonly address: string };
}

const SYSTEMD_NOTIFY = `#!/bin/sh\nprintf '%s\\n' "$*" >>"$NOTIFY_SOCKET"\n`;

/** An instance with its metadata service, on which programs can run. */
export class Machine {
  readonly instance: Instance;
  readonly imds: ImdsServer;
  /** Scratch space, removed with the sandbox. */
  readonly directory: string;
  /** Further variables for programs started from now on. */
  readonly env: Record<string, string> = {};
  /** Gives programs a NOTIFY_SOCKET, so that `run.notifications` fills. */
  notify = false;
  readonly runs: Run[] = [];
  protected readonly surroundings: Surroundings;

  constructor(surroundings: Surroundings, instance: Instance) {
    this.surroundings = surroundings;
    this.instance = instance;
    this.imds = new ImdsServer(surroundings.cloud, instance);
    this.directory = join(surroundings.directory, instance.id);
    mkdirSync(join(this.directory, "bin"), { recursive: true });
    writeFileSync(join(this.directory, "bin", "systemd-notify"), SYSTEMD_NOTIFY, { mode: 0o755 });
  }

  get id(): string {
    return this.instance.id;
  }

  /** The primary address: IPv4, unless it has none. */
  get address(): string {
    const [{ ipv4s, ipv6s }] = this.instance.interfaces;
    return ipv4s[0] ?? ipv6s[0] ?? "";
  }

  get ipv6(): string | undefined {
    return this.instance.interfaces[0].ipv6s[0];
  }

  /** Starts any executable with this machine's clean environment. */
  run(executable: string, ...args: string[]): Run {
    const notifyFile = join(this.directory, `notify-${this.runs.length}`);
    const env = {
      PATH: `${join(this.directory, "bin")}:/usr/bin:/bin`,
      HOME: this.directory,
      ...(this.notify ? { NOTIFY_SOCKET: notifyFile } : {}),
      ...this.env,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: this.imds.url,
      AWS_ENDPOINT_URL: this.surroundings.aws.url,
      AWS_ENDPOINT_URL_S3: this.surroundings.s3.url,
    };
    const run = new Run({ executable, args, env, cwd: this.directory, notifyFile });
    this.runs.push(run);
    return run;
  }

  /** Kills its programs and stops its servers. EC2 then shows it in the given state. */
  async terminate(state: "terminated" | "stopped" = "terminated"): Promise<void> {
    await Promise.all(this.runs.map((run) => run.stop("SIGKILL")));
    await this.imds.stop();
    this.instance.state = state;
  }

  /** Our flags go after a subcommand and before the caller's, so that the caller's win. */
  protected runBuilt(program: string, ours: readonly string[], args: readonly string[]): Run {
    const at = args[0]?.startsWith("-") === false ? 1 : 0;
    return this.run(join(this.surroundings.distDirectory, program), ...args.toSpliced(at, 0, ...ours));
  }
}
