import { readFileSync, rmSync, writeFileSync } from "node:fs";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";
import { snapshot } from "../support/snapshot.ts";
import { userDataScript } from "../support/user-data.ts";

const PAUSE = "mirror.test/pause:3.9";

function as134(config) {
  delete config.containerdConfig.sandboxImage;
  config.KubeletConfig.podInfraContainerImage = PAUSE;
}

async function launched(t, version, edit = () => {}) {
  const { sandbox, worker } = await startCluster(t);
  worker.configure(edit);
  const nodeup = `${"ab".repeat(32)}@https://files.test/9.9.9/kops/${version}/linux/amd64/nodeup`;
  worker.instance.userData = version && userDataScript(readFileSync(worker.conf, "utf8"), { nodeup });
  return { sandbox, worker };
}

const releaseOf = async (worker) => JSON.parse((await worker.nodeup("status", "--output=json").exited).stdout).release;

t.test("the release comes from user data, through a failing IMDS, and a reboot does without it", async (t) => {
  const { worker } = await launched(t, "1.34.3", as134);
  worker.imds.inject({ action: "user-data", status: 500, times: 2 });
  t.match(await worker.nodeup().exited, { status: 0, stderr: /kOps 1.34's, according to the user data/ });
  t.match(worker.read("/etc/containerd/config.toml"), new RegExp(`version = 2[^]*sandbox_image = "${PAUSE}"`));
  t.match(worker.read("/etc/sysconfig/kubelet"), "--client-ca-file=");
  t.same(await releaseOf(worker), { name: "1.34", source: "user data" });

  const before = snapshot(worker);
  worker.imds.inject({ action: "user-data", status: 500 });
  rmSync(worker.path("/run/nodeup"), { recursive: true });
  t.match(await worker.nodeup("--retries=0").exited, { status: 0 });
  t.same(snapshot(worker), before);
});

t.test("without a version the newest that fits is taken, and another config's user data has none", async (t) => {
  const { worker } = await launched(t, "1.35.2");
  worker.configure((config) => (config.KubeletConfig.maxPods = 9));
  t.match(await worker.nodeup().exited, { status: 0, stderr: /1.35 or 1.36; taking it for 1.36 code=RELEASE_ASSUMED/ });
  t.same(await releaseOf(worker), { name: "1.36", source: "config" });
});

const addition = (config) =>
  Object.assign(config.containerdConfig, {
    version: "2.1.0",
    configAdditions: { 'plugins."io.containerd.grpc.v1.cri".enable_cdi': "true" },
  });

for (const [what, version, edit, words] of [
  ["a newer release", "1.38.0", undefined, /names kOps 1.38.0, and only 1.30 to 1.37/],
  ["signals that disagree", "1.31.0", undefined, /names kOps 1.31.0, but the config \(sandboxImage.*fits 1.35 or 1.36/],
  ["a guess that could drop a setting", undefined, addition, /differ on its configAdditions/],
]) {
  t.test(`${what}: nodeup, bake and preflight refuse, and the flag overrides`, async (t) => {
    const { sandbox, worker } = await launched(t, version, edit);
    const before = snapshot(worker);
    t.match(await worker.nodeup().exited, { status: 2, stderr: words });
    t.same(snapshot(worker), before);

    writeFileSync(`${worker.directory}/nodeupconfig.yaml`, sandbox.state.configs.get(worker.group));
    writeFileSync(
      `${worker.directory}/data`,
      worker.instance.userData ??
        userDataScript(readFileSync(worker.conf, "utf8"), { nodeup: `${"ab".repeat(32)}@https://files.test/nodeup` }),
    );
    t.match(await worker.nodeup("bake", "nodeupconfig.yaml", "--user-data=data").exited, { status: 2, stderr: words });
    t.match(await worker.run(`${sandbox.distDirectory}/preflight`, "--strict", "nodeupconfig.yaml", "data").exited, {
      status: 1,
      stdout: new RegExp(words.source.replaceAll(" ", "\\s+")),
    });

    t.match(await worker.nodeup("--kops-release=v1.35.2").exited, { status: 0 });
    t.same(await releaseOf(worker), { name: "1.35", source: "flag" });
  });
}
