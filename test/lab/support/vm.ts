import { readFileSync } from "node:fs";
import type { GuestRoot } from "./guest-root.ts";
import { Guest } from "./guest.ts";
import type { Lab } from "./lab.ts";
import { startProcess } from "./node-process.ts";
import { BASE_ROOT, run } from "./tools.ts";

/** A blank disk that every virtual machine has beside its root. */
export const SECOND_DISK = "/dev/vdb";

/**
 * Makes a disk of the root and boots it, with a kernel of its own. Resolves once ssh answers.
 * The processor is emulated, since nested KVM is missing or unsound on many hosts.
 */
export async function bootVm(lab: Lab, root: GuestRoot): Promise<Guest> {
  const disks = [`${root.directory}.first.raw`, `${root.directory}.second.raw`];
  await run("mke2fs", "-q", "-t", "ext4", "-d", root.directory, disks[0], "4G");
  await run("truncate", "--size=1G", disks[1]);
  const host = Number(root.address.split(".")[3]);
  const tap = `${lab.network.bridge}-vm${host}`;
  // qemu would give every machine the same one.
  const mac = `02:77:00:00:01:${host.toString(16).padStart(2, "0")}`;
  await run("ip", "tuntap", "add", tap, "mode", "tap");
  await run("ip", "link", "set", tap, "master", lab.network.bridge, "up");

  const output = startProcess(lab, "qemu-system-x86_64", [
    ...["-accel", "tcg,thread=multi", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt", "-smp", "2", "-m", "2048"],
    ...["-nodefaults", "-display", "none", "-serial", "stdio", "-device", "virtio-rng-pci"],
    ...["-kernel", `${BASE_ROOT}/vmlinuz`, "-initrd", `${BASE_ROOT}/initrd.img`],
    ...["-append", "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off"],
    ...disks.flatMap((disk) => ["-drive", `file=${disk},format=raw,if=virtio,cache=unsafe`]),
    ...[
      "-netdev",
      `tap,id=lab,ifname=${tap},script=no,downscript=no`,
      "-device",
      `virtio-net-pci,netdev=lab,mac=${mac},romfile=`,
    ],
  ]);
  const guest = new Guest(root.address, lab.sshKey);
  await guest.until("true", 600_000).catch((cause) => {
    throw new Error(`the virtual machine did not boot:\n${readFileSync(output, "utf8")}`, { cause });
  });
  return guest;
}
