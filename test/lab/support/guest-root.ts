import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Machine } from "@nodeboot/sandbox";
import type { Lab } from "./lab.ts";
import { BASE_ROOT, MORE_DEBS, run } from "./tools.ts";

export interface RootOptions {
  /** Default: the machine's. */
  readonly address?: string;
  /** The `layers` of another root, whose guest has stopped. Default: plain Debian. */
  readonly image?: readonly string[];
  /** Goes to cloud-init and to the machine's metadata service. Without it, cloud-init is off. */
  readonly userData?: string;
}

/** A guest's files, as an overlay that is mounted outside it. */
export class GuestRoot {
  readonly directory: string;
  readonly address: string;
  /** Its own changes first. */
  readonly layers: readonly string[];

  private constructor(directory: string, address: string, layers: readonly string[]) {
    this.directory = directory;
    this.address = address;
    this.layers = layers;
  }

  /** Ready to boot as the given machine, and pointed at the sandbox before any unit can start. */
  static async create(lab: Lab, machine: Machine, options: RootOptions = {}): Promise<GuestRoot> {
    const { address = machine.address, image = [BASE_ROOT], userData } = options;
    const home = mkdtempSync(`${lab.sandbox.directory}/guest-`);
    for (const part of ["changes", "work", "root"]) mkdirSync(`${home}/${part}`);
    const layout = `lowerdir=${image.join(":")},upperdir=${home}/changes,workdir=${home}/work`;
    await run("mount", "-t", "overlay", "overlay", "-o", layout, `${home}/root`);
    const root = new GuestRoot(`${home}/root`, address, [`${home}/changes`, ...image]);
    lab.t.teardown(() => run("umount", "--lazy", root.directory));

    const { gateway } = lab.network;
    const endpoints = [
      `AWS_EC2_METADATA_SERVICE_ENDPOINT=${machine.imds.url}\n`,
      `AWS_ENDPOINT_URL=${lab.sandbox.aws.url}\n`,
      `AWS_ENDPOINT_URL_S3=${lab.sandbox.s3.url}\n`,
    ];
    root.write("/etc/environment", endpoints.join(""));
    // Without them, a program under sudo would turn to its defaults: the real metadata address, and AWS.
    root.write("/etc/sudoers.d/lab", "Defaults env_file=/etc/environment\n", 0o440);
    root.write("/etc/hostname", `${machine.id}\n`);
    root.write("/etc/hosts", `127.0.0.1 localhost\n127.0.1.1 ${machine.id}\n`);
    root.write("/etc/resolv.conf", `nameserver ${gateway}\n`);
    root.write(
      "/etc/systemd/network/10-lab.network",
      `[Match]\nName=eth0\n[Network]\nAddress=${address}/24\nGateway=${gateway}\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n`,
    );
    root.write("/root/.ssh/authorized_keys", readFileSync(`${lab.sshKey}.pub`), 0o600);
    if (userData === undefined) {
      root.write("/etc/cloud/cloud-init.disabled", "");
      // Provisioning removes the host keys, and only cloud-init makes new ones.
      root.write("/etc/ssh/lab_key", readFileSync(lab.sshKey), 0o600);
      root.write("/etc/ssh/sshd_config.d/lab.conf", "HostKey /etc/ssh/lab_key\n");
    } else root.seed(machine, userData);
    return root;
  }

  path(inGuest: string): string {
    return this.directory + inGuest;
  }

  exists(inGuest: string): boolean {
    return existsSync(this.path(inGuest));
  }

  read(inGuest: string): string {
    return readFileSync(this.path(inGuest), "utf8");
  }

  write(inGuest: string, content: string | Buffer, mode = 0o644): void {
    mkdirSync(dirname(this.path(inGuest)), { recursive: true });
    // What is there may be a link, which would lead out of the guest.
    this.remove(inGuest);
    writeFileSync(this.path(inGuest), content, { mode });
  }

  remove(inGuest: string): void {
    rmSync(this.path(inGuest), { force: true });
  }

  /** Lets apt find the packages that nodes also install up to kOps 1.34. */
  offerMorePackages(): void {
    cpSync(MORE_DEBS, this.path("/srv/more-debs"), { recursive: true });
    this.write("/etc/apt/sources.list.d/more.list", "deb [trusted=yes] file:/srv/more-debs ./\n");
  }

  private seed(machine: Machine, userData: string): void {
    machine.instance.userData = userData;
    this.remove("/etc/cloud/cloud-init.disabled");
    this.write("/var/lib/cloud/seed/nocloud/meta-data", `instance-id: ${machine.id}\n`);
    this.write("/var/lib/cloud/seed/nocloud/user-data", userData);
  }
}
