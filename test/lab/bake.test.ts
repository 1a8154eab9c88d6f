import { cpSync } from "node:fs";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { Lab } from "./support/lab.ts";
import { idleImage, offerRealAssets } from "./support/node-assets.ts";
import { ROOM_FOR_IMAGES } from "./support/provision.ts";
import { Registry } from "./support/registry.ts";
import { PROJECT } from "./support/tools.ts";

const INDEX = "tar -xOf /var/lib/nodeup/images.v1/images.tar index.json";

t.test("bake, with real containerd and a real registry", async (t) => {
  const lab = await Lab.start(t);
  const [worker, useRealAssets, registry] = [
    await lab.addWorker(),
    await offerRealAssets(lab),
    await Registry.start(lab),
  ];
  for (const name of ["pause", "a", "b"]) await registry.push(`${name}:1`, idleImage());
  worker.configure((config) => {
    useRealAssets(config);
    Object.assign(config.containerdConfig, {
      sandboxImage: "m.invalid/pause:1",
      registryMirrors: { "m.invalid": [registry.url] },
    });
    config.KubeProxy.image = "m.invalid/absent:1";
    config.UpdatePolicy = "external";
  });
  const root = await GuestRoot.create(lab, worker);
  cpSync(`${PROJECT}/dist/nodeup`, root.path("/usr/local/bin/nodeup"));
  root.write("/srv/config.yaml", lab.sandbox.state.configs.get(worker.group));
  const guest = await Container.boot(lab, root);
  await guest.sh(ROOM_FOR_IMAGES);
  const bake = (name) => `nodeup bake /srv/config.yaml --kops-release=1.36 --image=m.invalid/${name}:1`;

  t.match(await guest.attempt(bake("a")), { status: 0, stderr: /each boot will have to pull it.*absent/ });
  t.match(await guest.attempt(bake("misspelt")), { status: 1, stderr: /misspelt.*IMAGE_NOT_PLACED/ });
  await guest.sh(bake("b"));
  const copy = await guest.sh(INDEX);
  t.same(copy.match(/(?<=m\.invalid\/)\w+/g).sort(), ["a", "b", "pause"], "a second bake adds to the copy");

  // What ctr 2 does now and then by itself, here always: first only without --local, and then with it too.
  const cutShort = (unless: string) => `#!/bin/bash
/usr/bin/ctr "$@" || exit
[[ " $* " == *" ${unless} "* ]] || for word; do [[ $word != *.nodeboot-tmp ]] || truncate --size=-3072 "$word"; done`;
  await guest.sh("cat >/usr/local/bin/ctr; chmod +x /usr/local/bin/ctr", cutShort("--local"));
  await guest.sh(bake("b"));
  await guest.sh("cat >/usr/local/bin/ctr", cutShort("never"));
  t.match(await guest.attempt(bake("b")), { status: 1, stderr: /(cut short|Truncated).*IMAGE_NOT_PLACED/ });
  t.equal(await guest.sh(`rm /usr/local/bin/ctr; ${INDEX}`), copy, "a copy that is cut short replaces nothing");
  t.equal(await guest.sh("find /var/lib/containerd -name uuid; find /etc /run/nodeup -name config.toml"), "");

  await guest.sh("systemd-run containerd --address=/run/nodeup/baking/containerd.sock");
  await guest.until("test -e /run/nodeup/baking/containerd.sock");
  t.match(await guest.attempt(bake("b")), { status: 1, stderr: /a bake that was killed still runs/ });
});
