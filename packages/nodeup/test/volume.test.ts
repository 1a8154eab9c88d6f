import t from "tap";
import { handlerContext } from "../../../test/support/handler-context.ts";
import { applyVolume } from "../src/apply/handlers/volume.ts";

const TASK = {
  device: "/dev/nvme1n1",
  mountPoint: "/data",
  unit: "data.mount",
  filesystem: "ext4",
  formatOptions: ["-E", "nodiscard"],
};
const PIN = "/etc/systemd/system/data.mount.d/50-nodeup-uuid.conf";

/** `disks` maps a device to what blkid finds there. */
function setUp(t, disks) {
  const { system, context } = handlerContext(t);
  const machine = { disks, mounted: undefined, formats: 0 };
  const withUuid = (uuid) => Object.keys(machine.disks).find((name) => machine.disks[name].UUID === uuid);
  system.overrides.push(async (line) => {
    const device = line.split(" ").at(-1);
    const disk = machine.disks[device];
    const found = (text) => (text ? { stdout: `${text}\n` } : { status: line.startsWith("findmnt") ? 1 : 2 });
    if (line.includes("--source")) return found(machine.mounted === device && "/data");
    if (line.startsWith("findmnt")) return found(machine.mounted);
    if (line.includes("--match-token")) return found(withUuid(device.split("=").at(-1)));
    if (line.startsWith("blkid") && !disk)
      return { status: 2, stderr: `blkid: error: ${device}: No such file or directory` };
    if (line.startsWith("blkid"))
      return found(
        Object.entries(disk)
          .map((pair) => pair.join("="))
          .join("\n"),
      );
    if (line.startsWith("blockdev")) return { stdout: "1073741824\n" };
    if (line.startsWith("mkfs.")) machine.disks[device] = { TYPE: "ext4", UUID: `uuid-${++machine.formats}` };
    if (line.startsWith("systemctl start"))
      machine.mounted = withUuid((await context.root.readText(PIN)).trim().split("/").at(-1));
  });
  return { system, context, machine, apply: () => applyVolume(TASK, context) };
}

t.test("a blank device is formatted once, and found again after the names have changed places", async (t) => {
  const { system, machine, apply } = setUp(t, { "/dev/nvme1n1": {} });
  await apply();
  t.same(system.takeChanges(), [
    "mkfs.ext4 -F -m0 -E nodiscard /dev/nvme1n1",
    "systemctl daemon-reload",
    "systemctl start -- data.mount",
  ]);
  t.same([await apply(), system.takeChanges()], ["unchanged", []]);
  Object.assign(machine, {
    mounted: undefined,
    disks: { "/dev/nvme1n1": {}, "/dev/nvme2n1": machine.disks["/dev/nvme1n1"] },
  });
  await apply();
  t.match(machine, { formats: 1, mounted: "/dev/nvme2n1" });
  t.equal(await apply(), "unchanged");
});

t.test("an instance store that comes back blank is formatted again", async (t) => {
  const { system, machine, apply } = setUp(t, { "/dev/nvme1n1": {} });
  await apply();
  Object.assign(machine, { mounted: undefined, disks: { "/dev/nvme1n1": {} } });
  await apply();
  t.match(machine, { formats: 2, mounted: "/dev/nvme1n1" });
  t.same(system.takeChanges().slice(-2), ["systemctl stop -- data.mount", "systemctl start -- data.mount"]);
});

t.test("a device that holds anything, or cannot be probed, is never formatted", async (t) => {
  const cases = [
    [{ "/dev/nvme1n1": { PTTYPE: "gpt" } }, undefined, { code: "VOLUME_IN_USE", message: /gpt partition table/ }],
    [{ "/dev/nvme1n1": { TYPE: "LVM2_member" } }, undefined, { code: "VOLUME_IN_USE", message: /LVM2_member/ }],
    [{}, undefined, { code: "VOLUME_UNREADABLE", retryable: true }],
    [{ "/dev/nvme1n1": {} }, ["blkid -p", { status: 8 }], { code: "VOLUME_UNREADABLE" }],
    [{ "/dev/nvme1n1": {} }, ["wipefs", { status: 1, stderr: "Input/output error" }], { code: "VOLUME_UNREADABLE" }],
    [{ "/dev/nvme1n1": {} }, ["wipefs", { stdout: "nvme1n1 0x3ffffe00 gpt\n" }], { code: "VOLUME_UNREADABLE" }],
    [{ "/dev/nvme1n1": {} }, ["blockdev", { stdout: "0\n" }], { code: "VOLUME_UNREADABLE" }],
    [
      { "/dev/nvme1n1": {}, "/dev/sdz": { TYPE: "ext4", UUID: "z" } },
      ["findmnt --noheadings --nofsroot", { stdout: "/dev/sdz\n" }],
      { message: /sdz is already mounted/ },
    ],
  ];
  for (const [disks, fault, expected] of cases) {
    const { system, apply } = setUp(t, disks);
    if (fault) system.overrides.unshift((line) => (line.startsWith(fault[0]) ? fault[1] : undefined));
    await t.rejects(apply(), expected);
    t.same(system.takeChanges(), []);
  }
});
