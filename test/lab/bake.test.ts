import { cpSync } from "node:fs";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { Lab } from "./support/lab.ts";
import { idleImage, offerRealAssets } from "./support/node-assets.ts";
import { ROOM_FOR_IMAGES } from "./support/provision.ts";
import { Registry } from "./support/registry.ts";
import { PROJECT } from "./support/tools.ts";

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
  const copy = await guest.sh("tar -xOf /var/lib/nodeup/images.v1/images.tar index.json");
  t.same(copy.match(/(?<=m\.invalid\/)\w+/g).sort(), ["a", "b", "pause"], "a second bake adds to the copy");
  t.equal(await guest.sh("find /var/lib/containerd -name uuid; find /etc /run/nodeup -name config.toml"), "");

  await guest.sh("systemd-run containerd --address=/run/nodeup/baking/containerd.sock");
  await guest.until("test -e /run/nodeup/baking/containerd.sock");
  t.match(await guest.attempt(bake("b")), { status: 1, stderr: /a bake that was killed still runs/ });
});
