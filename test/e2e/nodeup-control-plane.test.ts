import { readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import t from "tap";
import { startSandbox } from "../support/sandbox.ts";

const SERVING = "/srv/kubernetes/kube-apiserver/server.crt";
const CLIENT = "/var/lib/kubelet/kubeconfig";
t.jobs = 3;

async function controlPlane(t) {
  const sandbox = await startSandbox(t);
  return { sandbox, node: await sandbox.addStoreNode({ role: "ControlPlane" }) };
}

t.test("a reboot needs no store and replaces nothing, and no CA's key is in our state or output", async (t) => {
  const { sandbox, node } = await controlPlane(t);
  const preview = await node.nodeup("--dryrun", "--show-content").exited;
  const first = await node.nodeup("--v=8").exited;
  const before = [node.read(SERVING), node.read(CLIENT)];
  sandbox.s3.inject({ status: 503 });
  const second = await node.nodeup().exited;
  t.same([preview.status, first.status, second.status], [0, 0, 0]);
  t.same([node.read(SERVING), node.read(CLIENT)], before);

  const state = readdirSync(node.path("/var/lib/nodeup"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(`${parentPath}/${name}`, "utf8"));
  const all = [...state, preview.stdout, preview.stderr, first.stderr].join();
  t.notOk(node.store.privateKeys().some((key) => all.includes(key.split("\n")[2])));
});

t.test("the agent renews short-lived certificates, with no warning", async (t) => {
  const { node } = await controlPlane(t);
  const run = node.nodeup("--daemon", "--certificate-lifetime=10s");
  await run.waitForLog(/is configured/);
  const before = node.read(SERVING);
  await run.waitForLog(/installed new certificates/);
  t.not(node.read(SERVING), before);
  t.notMatch((await run.stop()).stderr, /CERTIFICATES_EXPIRING|RENEWAL_FAILED/);
});

t.test("a control plane of 1.35 is refused by name, and one of 1.36 can be baked", async (t) => {
  const { node } = await controlPlane(t);
  node.write("/config.yaml", JSON.stringify(node.config));
  t.match(await node.nodeup("bake", node.path("/config.yaml")).exited, { status: 0 });
  node.configure((config) => delete config.channelsManifest);
  node.store.remove("pki/private/kubernetes-ca/keyset.yaml");
  t.match(await node.nodeup().exited, { status: 2, stderr: /ControlPlane before kOps 1.36|user data names kOps/ });
});

t.test(
  "the kubeconfig in a home follows no link, keeps an edit, and stops nothing",
  { skip: process.getuid() !== 0 },
  async (t) => {
    const { node } = await controlPlane(t);
    const [folder, copy] = ["/home/ubuntu/.kube", "/home/ubuntu/.kube/config"];
    const renew = () => {
      for (const path of ["/var/lib/nodeup/node.json", CLIENT]) rmSync(node.path(path), { force: true });
      return node.nodeup().exited;
    };
    node.write("/etc/passwd", "ubuntu:x:1000:1000::/home/ubuntu:/bin/bash\n");
    await renew();
    const first = node.read(copy);
    await renew();
    t.not(node.read(copy), first, "an untouched copy is renewed");
    t.equal(node.read(copy), node.read("/var/lib/kubectl/kubeconfig"));

    node.write(copy, "mine");
    t.match(await renew(), { status: 0, stderr: /leave .*kube.config.*FILE_LEFT/ });
    t.equal(node.read(copy), "mine");

    node.write("/etc/selinux/other", "");
    for (const obstruct of [() => symlinkSync("../../etc/selinux", node.path(folder)), () => node.write(folder, "")]) {
      rmSync(node.path(folder), { recursive: true });
      obstruct();
      t.match(await renew(), { status: 0, stderr: /FILE_LEFT/ });
    }
    t.notOk(node.exists("/etc/selinux/config"));
  },
);

t.test("a keypair that the config does not trust, or a manifest that is no pod, changes nothing", async (t) => {
  for (const [spoil, stderr] of [
    ...["etcd-clients-ca", "service-account"].map((name) => [
      (node) => node.configure((config) => (config.KeypairIDs[name] = node.store.keysets[name].distrusted.keypairId)),
      new RegExp(`keyset ${name}: the config does not trust`),
    ]),
    [(node) => node.store.put(node.manifests.main, "<html>"), /not the manifest of a pod.*STORE_OBJECT_INVALID/],
  ]) {
    const { node } = await controlPlane(t);
    spoil(node);
    const run = node.nodeup();
    t.ok(await run.waitForLog(stderr));
    await run.stop();
    t.notOk(node.exists("/srv"));
  }
});
