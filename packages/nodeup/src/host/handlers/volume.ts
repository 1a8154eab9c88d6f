import { DaemonError } from "@nodeboot/daemon";
import type { VolumeTask } from "../../plan/task.ts";
import { type Argv, commandFailure, mustRun } from "../exec.ts";
import { applyFile } from "./files.ts";
import type { Outcome, SystemContext } from "./handler.ts";

const BY_UUID = "/dev/disk/by-uuid/";
const BLKID_FOUND_NOTHING = 2;
// The force flags only silence the question about a whole disk: blankness is checked here first.
const MKFS_FLAGS: Record<string, readonly string[]> = { ext3: ["-F", "-m0"], ext4: ["-F", "-m0"], xfs: ["-f"] };

/** NVMe names can change places at a reboot, so from the first mount on the volume is known by its UUID. */
function pinPath({ unit }: VolumeTask): string {
  return `/etc/systemd/system/${unit}.d/50-nodeup-uuid.conf`;
}

/** The device that is mounted there, if any. */
export async function mountedAt(
  mountPoint: string,
  { exec, signal }: Pick<SystemContext, "exec" | "signal">,
): Promise<string | undefined> {
  const argv: Argv = ["findmnt", "--noheadings", "--nofsroot", "--output=SOURCE", "--mountpoint", mountPoint];
  const result = await exec(argv, { signal });
  if (result.status !== 0 && (result.status !== 1 || result.stderr)) throw commandFailure(argv, result);
  return result.stdout.trim().split("\n").at(-1) || undefined;
}

export async function applyVolume(task: VolumeTask, context: SystemContext): Promise<Outcome> {
  const { root, systemd, signal, log } = context;
  const pinned = /^What=.*\/(.+)$/m.exec((await root.readText(pinPath(task))) ?? "")?.[1];
  const mounted = await mountedAt(task.mountPoint, context);
  const device = mounted ?? (pinned && (await deviceWithUuid(pinned, context))) ?? task.device;

  let found = await probe(device, context);
  if (mounted && found.UUID !== pinned && found.UUID !== (await probe(task.device, context)).UUID) {
    throw unusable(task, `${mounted} is already mounted there`);
  }
  if (!mounted) await context.beforeChange();
  if (!mounted && Object.keys(found).length === 0) {
    await format(task, context);
    found = await probe(device, context);
  }
  if (!found.TYPE) throw unusable(task, `it holds a ${found.PTTYPE ?? "foreign"} partition table`);
  if (!mounted && found.TYPE !== task.filesystem)
    throw unusable(task, `it holds ${found.TYPE}, not ${task.filesystem}`);

  const content = `[Mount]\nWhat=${found.UUID ? BY_UUID + found.UUID : task.device}\n`;
  const pin = await applyFile(
    { kind: "file", path: pinPath(task), content, mode: 0o644 },
    { ...context, beforeChange: async () => {} },
  );
  if (mounted && pin === "unchanged" && !context.triggered) return "unchanged";
  await systemd.reload(signal);
  if (mounted) return pin;
  // An instance store comes back blank after a stop, and the boot's own job is still waiting for the old UUID.
  if (pinned && pinned !== found.UUID) await systemd.run(["stop", "--", task.unit], signal);
  await systemd.run(["start", "--", task.unit], signal);
  log.info(`mounted ${device} on ${task.mountPoint}`);
  return "changed";
}

async function deviceWithUuid(uuid: string, { exec, signal }: SystemContext): Promise<string | undefined> {
  const argv: Argv = ["blkid", "--cache-file=/dev/null", "--output=device", `--match-token=UUID=${uuid}`];
  const result = await exec(argv, { signal });
  if (result.status !== 0 && result.status !== BLKID_FOUND_NOTHING) throw commandFailure(argv, result);
  return result.stdout.split("\n")[0] || undefined;
}

/** The device's TYPE, PTTYPE and UUID. It is empty only when blkid read the device and found nothing. */
async function probe(device: string, { exec, signal }: SystemContext): Promise<Partial<Record<string, string>>> {
  const argv: Argv = ["blkid", "-p", "-s", "TYPE", "-s", "PTTYPE", "-s", "UUID", "-o", "export", device];
  const result = await exec(argv, { signal });
  // blkid gives the same status for a device that it could not open.
  if (result.status === BLKID_FOUND_NOTHING && !result.stderr) return {};
  if (result.status !== 0) throw unprobed(device, commandFailure(argv, result).message);
  const pairs = result.stdout.split("\n").map((line) => line.split("=", 2));
  return { DEVNAME: device, ...Object.fromEntries(pairs.filter(([name]) => name)) } as Record<string, string>;
}

async function format(task: VolumeTask, { exec, signal, log }: SystemContext): Promise<void> {
  const { device, filesystem, formatOptions } = task;
  // A second opinion, which unlike blkid's fails on a read error. Neither command writes.
  for (const [argv, blank] of [
    [["blockdev", "--getsize64", device], /^[1-9]\d*\n$/],
    [["wipefs", "--no-act", "--noheadings", device], /^$/],
  ] satisfies [Argv, RegExp][]) {
    const result = await exec(argv, { signal });
    if (result.status !== 0 || !blank.test(result.stdout)) throw unprobed(device, commandFailure(argv, result).message);
  }
  log.info(`${device} is blank; formatting it as ${filesystem}`);
  await mustRun(exec, [`mkfs.${filesystem}`, ...(MKFS_FLAGS[filesystem] ?? []), ...formatOptions, device], {
    signal,
    finishOnStop: true,
  });
}

function unprobed(device: string, evidence: string): DaemonError {
  return new DaemonError("VOLUME_UNREADABLE", `cannot tell what ${device} holds, so it is not formatted: ${evidence}`, {
    retryable: true,
    hint: "check that the volume is attached under that name (`lsblk`)",
  });
}

function unusable({ device, mountPoint }: VolumeTask, reason: string): DaemonError {
  return new DaemonError("VOLUME_IN_USE", `cannot mount ${device} on ${mountPoint}: ${reason}; it was left untouched`, {
    retryable: false,
    hint: "correct volumeMounts in the instance group; NVMe devices are numbered in no fixed order",
  });
}
