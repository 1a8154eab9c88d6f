import { rmSync } from "node:fs";
import t from "tap";
import { inProcess } from "../../../test/support/in-process.ts";
import { startCluster } from "../../../test/support/sandbox.ts";
import { localPasses } from "../src/join/local-passes.ts";
import { KeyPool } from "../src/pki/keys.ts";

const { signal } = new AbortController();

async function setUp(t, workerOptions?) {
  const { sandbox, worker } = await startCluster(t, {}, workerOptions);
  const { system, world, run } = inProcess(sandbox, worker);
  await run();
  system.takeChanges();
  const options = { conf: worker.conf, arch: "amd64", retries: 0, "task-timeout": 30_000 };
  return {
    sandbox,
    worker,
    system,
    passes: await localPasses(options, new KeyPool(), world, { status() {}, alive() {} }),
  };
}

t.test("new certificates restart kubelet and kube-proxy, and nothing else is touched", async (t) => {
  const { worker, system, passes } = await setUp(t);
  const before = worker.read("/var/lib/kubelet/kubeconfig");
  worker.write("/etc/containerd/config.toml", "edited");
  worker.setReady();
  t.same([await passes.renew(null, signal), system.takeChanges()], [null, []]);

  worker.setReady(false);
  system.overrides.push((line) => (/containers list.*==kube-proxy/.test(line) ? { stdout: "c0ffee\n" } : undefined));
  t.match(await passes.renew(null, signal), { phase: "configured" });
  t.not(worker.read("/var/lib/kubelet/kubeconfig"), before);
  t.equal(worker.read("/etc/containerd/config.toml"), "edited");
  t.match(system.takeChanges(), {
    length: 4,
    1: "systemctl restart --no-block -- kubelet.service",
    3: /tasks kill c0ffee$/,
  });
});

t.test("a node that kOps joined completes a waiting hook too", async (t) => {
  const { sandbox, worker, passes } = await setUp(t, { lifecycleHook: "kops-warmpool" });
  rmSync(worker.path("/var/lib/nodeup"), { recursive: true });
  worker.setReady();
  const { phase, transition } = await passes.converge(null, signal);
  t.same(
    [phase, await passes.completeHook(transition, signal), sandbox.aws.autoScaling.completed.length],
    ["adopted", true, 1],
  );
});
