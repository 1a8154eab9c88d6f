import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { systemClock } from "@nodeboot/daemon";
import t from "tap";
import { createExec } from "../../packages/nodeup/src/system/exec.ts";
import { applyVolume } from "../../packages/nodeup/src/apply/handlers/volume.ts";
import { handlerContext } from "../support/handler-context.ts";

/** Real blkid, wipefs and mkfs on a loop device of our own. systemctl stays a stand-in, so nothing is mounted. */
function attach(t, image, prepare) {
  truncateSync(image, 16 * 2 ** 20);
  prepare(image);
  const device = String(execFileSync("losetup", ["--find", "--show", image])).trim();
  t.teardown(() => execFileSync("losetup", ["--detach", device]));
  return { device, hash: () => createHash("sha256").update(readFileSync(device)).digest("hex") };
}

function setUp(t, prepare) {
  const { context } = handlerContext(t, { disk: "", second: "" });
  const image = `${context.root.directory}/disk`;
  const { device, hash } = attach(t, image, prepare);
  const task = {
    device,
    mountPoint: `${context.root.directory}/data`,
    unit: "data.mount",
    filesystem: "ext4",
    formatOptions: [],
  };
  const apply = (change = {}) =>
    applyVolume({ ...task, ...change }, { ...context, exec: createExec({}, systemClock, context.log) });
  return { apply, context, image, device, hash };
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

const makeExt4 = (image) => execFileSync("mkfs.ext4", ["-q", image]);

t.test("a blank store and a data volume that have changed names each keep their path", async (t) => {
  const { apply, context, ...store } = setUp(t, () => {});
  const data = attach(t, `${context.root.directory}/second`, makeExt4);
  const pin = (name) => context.root.readText(`/etc/systemd/system/${name}.mount.d/50-nodeup-uuid.conf`);
  const boot = (...devices) => {
    const [first, second] = ["scratch", "data"].map((name, index) => ({
      device: devices[index],
      mountPoint: `${context.root.directory}/${name}`,
      unit: `${name}.mount`,
    }));
    return Promise.all([apply({ ...first, others: [second] }), apply({ ...second, others: [first] })]);
  };
  await boot(store.device, data.device);
  const before = { hash: data.hash(), pin: await pin("data") };
  execFileSync("wipefs", ["--quiet", "--all", store.device]);
  await boot(data.device, store.device);
  t.same({ hash: data.hash(), pin: await pin("data") }, before);
  t.match(await pin("scratch"), String(execFileSync("blkid", ["-p", "-s", "UUID", "-o", "value", store.device])));
});

t.test("a file system that is mounted elsewhere is left there", async (t) => {
  const { apply, context, device } = setUp(t, makeExt4);
  const elsewhere = `${context.root.directory}/elsewhere`;
  mkdirSync(elsewhere);
  execFileSync("mount", [device, elsewhere]);
  await t.rejects(apply(), { code: "VOLUME_IN_USE", message: `is mounted on ${elsewhere}` });
  t.equal(await apply({ mountPoint: elsewhere }), "changed", "at its own path it is pinned");
  execFileSync("umount", [elsewhere]);
});
