// It takes half an hour. CHURN_MINUTES shortens that.
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { isReady } from "./support/node-kubernetes.ts";
import { bootRealWorker, conditionOf, METRICS, SYSTEM_IMAGE } from "./support/real-worker.ts";
import { NODEUP_UNIT } from "./support/scenario.ts";

const CHURN_MS = Number(process.env.CHURN_MINUTES ?? 30) * 60_000;
const TIMEOUT_MS = 300_000;
const timeout = CHURN_MS + 4 * TIMEOUT_MS;

const LOAD = {
  cpu: "while :; do :; done",
  disk: "while :; do /bin/busybox dd if=/dev/zero of=/file bs=1M count=200 conv=fsync; /bin/busybox rm /file; done",
};
const stateOf = ({ status }) => status.containerStatuses?.[0] ?? {};
const endOf = (pod) => stateOf(pod).lastState?.terminated ?? stateOf(pod).state?.terminated;
/** Each kind of pod is made, awaited and deleted, over and over. */
const KINDS = {
  server: { script: "/bin/busybox sleep 1000", isDone: isReady },
  job: { script: "echo done", restartPolicy: "Never", isDone: ({ status }) => status.phase === "Succeeded" },
  greedy: {
    script: "/bin/busybox sleep 2; exec /bin/busybox dd if=/dev/zero of=/dev/null bs=200M count=1",
    resources: { limits: { memory: "32Mi" } },
    // On a busy node containerd can miss the kernel's event, and then does not give the reason as OOMKilled.
    isDone: (pod) => endOf(pod)?.exitCode === 137,
  },
  // Where the agent looks for the pods that the node needs.
  crashing: {
    script: "echo fatal error; exit 1",
    namespace: "kube-system",
    isDone: (pod) => stateOf(pod).restartCount > 1,
  },
};

t.setTimeout(timeout);
t.test("pod churn under load raises no fault", { timeout }, async (t) => {
  const { vm, kubernetes, kubectl, worker, untilNode, serialConsole, agentEvents, agentRequests } =
    await bootRealWorker(t);
  const create = async (name: string, { script, namespace = "default", restartPolicy, resources }) => {
    const containers = [
      { name: "main", image: SYSTEM_IMAGE, command: ["/bin/busybox", "sh", "-c", script], resources },
    ];
    const spec = { nodeName: worker.id, terminationGracePeriodSeconds: 1, restartPolicy, containers };
    await kubernetes.create(`/api/v1/namespaces/${namespace}/pods`, { metadata: { name }, spec });
    return { path: `/api/v1/namespaces/${namespace}/pods/${name}`, namespace };
  };
  const agentUse = () =>
    vm.sh(`grep RssAnon /proc/$(systemctl show -P MainPID ${NODEUP_UNIT})/status | xargs
      systemctl show -p CPUUsageNSec ${NODEUP_UNIT}; cat /proc/loadavg`);
  t.comment(`before: ${await agentUse()}`);
  const warnings = () => vm.journal("--identifier=nodeup --priority=warning");
  const ofTheJoin = await warnings();
  const [before, asked] = [conditionOf(await untilNode(isReady)), agentRequests().length];
  for (const [name, script] of Object.entries(LOAD))
    await kubernetes.until((await create(name, { script })).path, isReady, TIMEOUT_MS);

  const endsAt = performance.now() + CHURN_MS;
  const churn = async ([kind, pod]) => {
    let count = 0;
    while (performance.now() < endsAt) {
      const name = `${kind}-${count++}`;
      const { path, namespace } = await create(name, pod);
      await kubernetes.until(path, pod.isDone, TIMEOUT_MS);
      await kubectl("delete", "pod", name, `--namespace=${namespace}`, `--timeout=${TIMEOUT_MS}ms`);
    }
    return `${count} ${kind}`;
  };
  // The metrics show a fault after one pass, and so also one that the agent never confirms.
  const watchMetrics = async () => {
    const faults: string[] = [];
    for (; performance.now() < endsAt; await sleep(5000))
      faults.push(...((await vm.sh(`cat ${METRICS}`)).match(/^nodeup_(fault\{.*|healthy 0)/gm) ?? []));
    return faults;
  };
  const [faults, ...counts] = await Promise.all([watchMetrics(), ...Object.entries(KINDS).map(churn)]);
  t.comment(`pods: ${counts.join(", ")}\nafter: ${await agentUse()}`);

  t.same(faults, [], "the metrics show no fault");
  t.equal(await warnings(), ofTheJoin, "the journal has no new warning");
  t.notMatch(serialConsole(), "fault in", "the console names no fault");
  t.same(conditionOf(await untilNode(isReady)), before, "the condition is as it was");
  t.same(await agentEvents(), [], "there is no Event");
  const writes = agentRequests().filter(({ verb }, index) => index >= asked && verb !== "get");
  t.same(writes, [], "the agent has written nothing");
  t.match(await vm.attempt("nodeup status"), { status: 0, stdout: /^health +no fault$/m });
  t.match(await vm.show(NODEUP_UNIT), { NRestarts: /^0$/ });
});
