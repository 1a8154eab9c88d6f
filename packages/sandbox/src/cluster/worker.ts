import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Instance } from "../cloud/instance.ts";
import type { ClusterState } from "../controller/controller.ts";
import { Machine, type Surroundings } from "./machine.ts";
import { type AnyBootConfig, type BootConfig, type NodeupConfig, toYaml } from "./node-config.ts";
import type { Run } from "./run.ts";

export interface WorkerSetup<Boot, Config> {
  readonly state: ClusterState;
  readonly group: string;
  readonly config: Config;
  readonly bootConfig: Boot;
  /** Puts the text of its config where nodeup gets it from. */
  readonly offer: (text: string) => void;
}

const UBUNTU = 'PRETTY_NAME="Ubuntu 24.04 LTS"\nNAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\n';

export class Worker<
  Boot extends AnyBootConfig = BootConfig,
  Config extends NodeupConfig = NodeupConfig,
> extends Machine {
  /** What nodeup takes for `/`. */
  readonly root: string;
  /** The path of kube_env.yaml, which lies outside the root. */
  readonly conf: string;
  readonly config: Config;
  readonly bootConfig: Boot;
  readonly group: string;
  readonly #state: ClusterState;
  readonly #offer: (text: string) => void;

  constructor(surroundings: Surroundings, instance: Instance, setup: WorkerSetup<Boot, Config>) {
    super(surroundings, instance);
    const { state, group, config, bootConfig, offer } = setup;
    this.root = join(this.directory, "root");
    this.conf = join(this.directory, "kube_env.yaml");
    this.config = config;
    this.bootConfig = bootConfig;
    this.group = group;
    this.#state = state;
    this.#offer = offer;
    this.write("/etc/os-release", UBUNTU);
    this.write("/etc/hosts", "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n");
    this.write("/sys/class/net/ens5/address", `${instance.interfaces[0].mac}\n`);
    for (const path of ["/sys/class/net/ens5/device", "/sys/fs/bpf"]) mkdirSync(this.path(path), { recursive: true });
    this.configure();
  }

  nodeup(...args: string[]): Run {
    const ours = [`--conf=${this.conf}`, `--root=${this.root}`, `--dns-server=${this.surroundings.dns.address}`];
    return this.runBuilt("nodeup", ours, args);
  }

  /** Edits either config, serves the result, and writes kube_env.yaml with the hash that matches. */
  configure(edit?: (config: Config, bootConfig: Boot) => void): void {
    edit?.(this.config, this.bootConfig);
    this.serve(toYaml(this.config));
  }

  /** Serves this very text. With `staleHash`, kube_env.yaml stays as it was. */
  serve(text: string, { staleHash = false } = {}): void {
    this.#offer(text);
    if (staleHash) return;
    this.bootConfig.NodeupConfigHash = createHash("sha256").update(text).digest("base64");
    writeFileSync(this.conf, toYaml(this.bootConfig));
  }

  /** The controller answers 409 to a node that is Ready. */
  setReady(ready = true): void {
    if (ready) this.#state.readyNodes.add(this.id);
    else this.#state.readyNodes.delete(this.id);
  }

  path(inRoot: string): string {
    return join(this.root, inRoot);
  }

  exists(inRoot: string): boolean {
    return existsSync(this.path(inRoot));
  }

  read(inRoot: string): string {
    return readFileSync(this.path(inRoot), "utf8");
  }

  write(inRoot: string, content: string | Buffer): void {
    mkdirSync(dirname(this.path(inRoot)), { recursive: true });
    writeFileSync(this.path(inRoot), content);
  }

  /** Everything in the root but directories, sorted, as the worker would name it. */
  files(): string[] {
    return readdirSync(this.root, { recursive: true, withFileTypes: true })
      .filter((entry) => !entry.isDirectory())
      .map((entry) => join(entry.parentPath, entry.name).slice(this.root.length))
      .sort();
  }
}
