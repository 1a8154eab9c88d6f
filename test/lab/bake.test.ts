import { randomBytes } from "node:crypto";
import { cpSync } from "node:fs";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { Lab } from "./support/lab.ts";
import { idleImage, offerRealAssets } from "./support/node-assets.ts";
import { ROOM_FOR_IMAGES } from "./support/provision.ts";
import { Registry } from "./support/registry.ts";
import { FORKY, PROJECT, UNPACKED } from "./support/tools.ts";

const COPY = "/var/lib/nodeup/images.v1/images.tar";
const INDEX = `tar -xOf ${COPY} index.json`;
const SOCKET = "/run/nodeup/baking/containerd.sock";
const imageWith = (own: string | Buffer) => ({ ...idleImage(), files: { own } });
const bake = (name: string, host = "m") =>
  `nodeup bake /srv/config.yaml --kops-release=1.36 --image=${host}.invalid/${name}:1`;

async function startBuilder(t, runtime: string) {
  const lab = await Lab.start(t);
  const [worker, useRealAssets, registry] = [
    await lab.addWorker(),
    await offerRealAssets(lab, runtime),
    await Registry.start(lab),
  ];
  const locked = await registry.behindLogin(t, "builder:pass:word");
  for (const name of ["pause", "a", "b"]) await registry.push(`${name}:1`, imageWith(name));
  worker.configure((config) => {
    useRealAssets(config);
    Object.assign(config.containerdConfig, {
      sandboxImage: "m.invalid/pause:1",
      registryMirrors: { "m.invalid": [registry.url], "locked.invalid": [locked] },
    });
    config.KubeProxy.image = "m.invalid/absent:1";
    config.UpdatePolicy = "external";
  });
  const root = await GuestRoot.create(lab, worker);
  cpSync(`${PROJECT}/dist/nodeup`, root.path("/usr/local/bin/nodeup"));
  root.write("/srv/config.yaml", lab.sandbox.state.configs.get(worker.group));
  const guest = await Container.boot(lab, root);
  await guest.sh(ROOM_FOR_IMAGES);
  const copied = async () =>
    [...(await guest.sh(INDEX)).matchAll(/image\.name":"\w+\.invalid\/(\w+)/g)]
      .map(([, name]) => name)
      .sort()
      .join();
  return { guest, registry, copied };
}

for (const [version, runtime] of Object.entries({ 2: FORKY, 1.7: UNPACKED })) {
  await t.test(`bake, with containerd ${version} and a real registry`, async (t) => {
    const { guest, registry, copied } = await startBuilder(t, runtime);
    const refused = await guest.attempt(bake("misspelt"));
    t.match(refused, { status: 1, stderr: /misspelt.*IMAGE_NOT_PLACED/ });
    t.notMatch(refused.stderr, "m.invalid/pause", "no sound image is blamed");
    t.match(await guest.attempt(bake("a")), { status: 0, stderr: /each boot will have to pull it.*absent/ });
    await guest.sh(`${ROOM_FOR_IMAGES}; ${bake("b")}`);
    t.equal(await copied(), "a,b,pause", "a second bake adds to the copy, even on an emptied root");

    const before = await guest.sh(INDEX);
    const digest = await registry.push("b:1", imageWith("moved"));
    t.not(await guest.sh(`${bake("b")}; ${INDEX}`), before, "a tag that has moved is followed");

    await registry.push("arm:1", imageWith("arm"), ["arm64"]);
    t.match(await guest.attempt(bake("arm")), {
      status: 1,
      stderr: /cannot bake m.invalid.arm:1: it is for linux.arm64/,
    });

    await registry.push("twin:1", { ...imageWith("a"), level: 0 });
    await guest.sh(bake("twin"));
    await guest.sh(`${bake("b")}@${digest}`);
    t.match(await guest.sh(INDEX), `m.invalid/b@${digest}`, "a digest outweighs its tag");
    t.equal(await copied(), "a,b,b,pause,twin", "a layer that another image has in another compression is copied too");

    await registry.push("big:1", imageWith(randomBytes(4e6)));
    t.match(await guest.attempt(bake("big", "locked")), { status: 1, stderr: /locked.*a login goes under/ });
    guest.root.write(
      "/root/.docker/config.json",
      JSON.stringify({ auths: { "locked.invalid": { auth: btoa("builder:pass:word") } } }),
    );
    await guest.sh(bake("big", "locked"));
    t.equal(await copied(), "a,b,b,big,pause,twin", "a login is used");
    guest.root.write("/root/.docker/config.json", "{}");
    t.match(await guest.attempt(bake("big", "locked")), { status: 0, stderr: /big:1 is baked as containerd had it/ });
    t.equal(
      await guest.sh("find /var/lib/containerd -name uuid -o -name '*spare*'; find /etc /run/nodeup -name config.toml"),
      "",
    );

    await guest.sh(`printf XXXX | dd of=${COPY} bs=1 seek=2000000 conv=notrunc; ${ROOM_FOR_IMAGES}`);
    t.match(await guest.attempt(bake("a")), { status: 0, stderr: /the baked images were not loaded/ });
    await guest.sh(`systemd-run containerd --address=${SOCKET}`);
    const listed = await guest.until(`ctr --address=${SOCKET} --namespace=k8s.io images list --quiet`);
    t.notMatch(listed, "big", "a damaged copy leaves no name that kubelet would take for an image");
    t.match(await guest.attempt(bake("b")), { status: 1, stderr: /a bake that was killed still runs/ });
  });
}

t.test("ctr 2 can exit 0 with its archive cut short", async (t) => {
  const { guest, copied } = await startBuilder(t, FORKY);
  // What it does now and then by itself, here always: first only without --local, and then with it too.
  const cutShort = (unless: string) => `#!/bin/bash
/usr/bin/ctr "$@" || exit
[[ " $* " == *" ${unless} "* ]] || for word; do [[ $word != *.nodeboot-tmp ]] || truncate --size=-3072 "$word"; done`;
  guest.root.write("/usr/local/bin/ctr", cutShort("--local"), 0o755);
  await guest.sh(bake("a"));
  guest.root.write("/usr/local/bin/ctr", cutShort("never"), 0o755);
  t.match(await guest.attempt(bake("b")), { status: 1, stderr: /(cut short|Truncated).*IMAGE_NOT_PLACED/ });
  t.equal(await copied(), "a,pause", "and that replaces nothing");
});
