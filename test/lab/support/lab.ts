import { type ControlPlane, type ControlPlaneOptions, Sandbox, type SandboxOptions } from "@nodeboot/sandbox";
import type { Worker, WorkerOptions } from "@nodeboot/sandbox";
import type { Test } from "tap";
import { addAddress, createNetwork, type Network } from "./network.ts";
import { run } from "./tools.ts";

/** A sandbox on a bridge, which guests can reach. */
export class Lab {
  readonly t: Test;
  readonly network: Network;
  readonly sandbox: Sandbox;
  /** The private key of every guest's root. */
  readonly sshKey: string;
  #hostsUsed = 0;

  private constructor(t: Test, network: Network, sandbox: Sandbox) {
    this.t = t;
    this.network = network;
    this.sandbox = sandbox;
    this.sshKey = `${sandbox.directory}/id`;
  }

  /** It closes when the test ends, after its guests. */
  static async start(t: Test, options: SandboxOptions = {}): Promise<Lab> {
    const network = await createNetwork();
    const { gateway, subnet } = network;
    const sandbox = await Sandbox.start({ ...options, listenAddress: gateway, subnet, dnsPort: 53 });
    // A guest's files may serve as a layer of a later one. They go with the lab's tmpfs.
    t.teardown(() => sandbox.close({ keepFiles: true }));
    const lab = new Lab(t, network, sandbox);
    await run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.sshKey);
    return lab;
  }

  /** An address that no instance has. */
  spareAddress(): string {
    return `${this.network.subnet}.${200 + this.#hostsUsed++}`;
  }

  /** Its controller listens outside the guests, so a guest that plays this machine takes a spare address. */
  async addControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
    const master = await this.sandbox.addControlPlane({ ...options, controller: false });
    await addAddress(this.network, master.address);
    if (options.controller ?? true) await master.controller.start();
    return master;
  }

  /** kOps's chrony settings name a link-local server, so time is left unmanaged. */
  async addWorker(options: WorkerOptions = {}): Promise<Worker> {
    const worker = await this.sandbox.addWorker(options);
    worker.configure((config) => (config.NTPUnmanaged = true));
    return worker;
  }
}
