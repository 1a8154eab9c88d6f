import { X509Certificate } from "node:crypto";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";

const NODES = 200;

t.test(`${NODES} nodeups that reach the controller together all join, each as itself`, async (t) => {
  const { sandbox, master } = await startCluster(t);
  const workers = [];
  for (let count = 0; count < NODES; count++) workers.push(await sandbox.addWorker({ group: "nodes" }));
  await master.controller.stop();
  const runs = workers.map((worker) => worker.nodeup("--retries=0"));
  for (const run of runs) await run.waitForLog("CONNECT_", 600_000);
  await master.controller.start();

  const results = await Promise.all(runs.map(({ exited }) => exited));
  t.same(
    results.filter(({ status }) => status !== 0),
    [],
  );
  const subjectOf = (worker) => {
    const [, encoded] = /client-certificate-data: (\S+)/.exec(worker.read("/var/lib/kubelet/kubeconfig"));
    return /CN=(.*)/.exec(new X509Certificate(Buffer.from(encoded, "base64")).subject)[1];
  };
  t.same(
    workers.map(subjectOf),
    workers.map(({ id }) => `system:node:${id}`),
  );
  t.comment(`${master.controller.calls.length} requests`);
});
