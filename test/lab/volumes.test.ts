import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { systemClock } from "@nodeboot/daemon";
import t from "tap";
import { createExec } from "../../packages/nodeup/src/host/exec.ts";
import { applyVolume } from "../../packages/nodeup/src/host/handlers/volume.ts";
import { handlerContext } from "../support/handler-context.ts";

/** Real blkid, wipefs and mkfs on a loop device of our own. systemctl stays a stand-in, so nothing is mounted. */
function setUp(t, prepare) {
  const { context } = handlerContext(t, { disk: "" });
  const image = `${context.root.directory}/disk`;
  truncateSync(image, 16 * 2 ** 20);
  prepare(image);
  const device = String(execFileSync("losetup", ["--find", "--show", image])).trim();
  t.teardown(() => execFileSync("losetup", ["--detach", device]));
  const task = {
    device,
    mountPoint: `${context.root.directory}/data`,
    unit: "data.mount",
    filesystem: "ext4",
    formatOptions: [],
  };
  const apply = (change = {}) =>
    applyVolume({ ...task, ...change }, { ...context, exec: createExec({}, systemClock, context.log) });
  return { apply, context, image, hash: () => createHash("sha256").update(readFileSync(device)).digest("hex") };
}

t.test("a blank device is formatted, and then never again", async (t) => {
  const { apply, context, image, hash } = setUp(t, () => {});
  await t.rejects(apply({ device: image }), { code: "VOLUME_UNREADABLE" }, "a plain file is no device");
  await t.rejects(apply({ device: `${image}-absent` }), { code: "VOLUME_UNREADABLE" });
  await apply();
  t.match(
    await context.root.readText("/etc/systemd/system/data.mount.d/50-nodeup-uuid.conf"),
    /by-uuid\/[\da-f-]{36}\n/,
  );
  const formatted = hash();
  await apply();
  t.equal(hash(), formatted);
});

const mbr = Buffer.alloc(512);
mbr.set([0, 0, 2, 0, 0x83, 0, 0, 0, 0, 8, 0, 0, 0, 8, 0, 0], 446);
mbr.set([0x55, 0xaa], 510);
for (const [what, prepare] of [
  ["dos partition table", (image) => writeFileSync(image, mbr, { flag: "r+" })],
  ["swap", (image) => execFileSync("mkswap", ["-q", image], { stdio: "ignore" })],
]) {
  t.test(`a device with ${what} is left untouched`, async (t) => {
    const { apply, hash } = setUp(t, prepare);
    const before = hash();
    await t.rejects(apply(), { code: "VOLUME_IN_USE", message: what });
    t.equal(hash(), before);
  });
}
