import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import t from "tap";
import { inProcess } from "../../../test/support/in-process.ts";
import { startSandbox } from "../../../test/support/sandbox.ts";
import { localOperations } from "../src/run/local-operations.ts";
import { createServices } from "../src/system/services.ts";

const { signal } = new AbortController();
const [ONCE, DAY] = [{ once: true }, 86_400_000];

t.test("the life of a control plane", async (t) => {
  const sandbox = await startSandbox(t);
  const node = await sandbox.addStoreNode({ role: "ControlPlane" });
  const { system, services } = inProcess(sandbox, node);
  const env = {
    AWS_EC2_METADATA_SERVICE_ENDPOINT: node.imds.url,
    AWS_ENDPOINT_URL: sandbox.aws.url,
    AWS_ENDPOINT_URL_S3: sandbox.s3.url,
  };
  for (const url of Object.values(env)) assert.match(url, /^http:\/\/127\./);
  Object.assign(process.env, env);
  let ahead = 0;
  const clock = { ...services.clock, now: () => Date.now() + ahead, monotonic: () => performance.now() + ahead };
  const { aws } = createServices({ ...services, cache: node.path("/c") }, { ...services, env });

  // Each container is followed by a new one when it is ended.
  const [generations, ended] = [new Map(), []];
  system.overrides.push((line) => {
    const [listed, killed] = [/container.name"==([\w-]+)/.exec(line)?.[1], /tasks kill (\S+)\./.exec(line)?.[1]];
    if (killed) generations.set(killed, ended.push(killed));
    if (listed) generations.set(listed, generations.get(listed) ?? 0);
    if (listed) return { stdout: `${listed}.${generations.get(listed)}\n` };
    if (!line.endsWith("tasks list")) return undefined;
    return { stdout: [...generations].map(([name, count]) => `${name}.${count}    7    RUNNING\n`).join("") };
  });
  let sick = "";
  const askHealth = async (url) => {
    if (url.includes(":10248") || ended.at(-1) !== sick) return 200;
    ahead += 300_000;
    return 500;
  };
  const options = { conf: node.conf, arch: "amd64", retries: 0, "task-timeout": 30_000 } as const;
  const fresh = () => localOperations(options, { ...services, aws, clock }, { status() {}, alive() {} }, askHealth);
  const credentials = () => JSON.parse(node.read("/var/lib/nodeup/node.json")).credentials;

  const { renewAt, expiresAt, restartsOwed } = await fresh().converge(ONCE, signal);
  t.same([restartsOwed, Math.ceil((expiresAt - renewAt) / DAY)], [false, 30]);
  const first = credentials();

  rmSync(node.path("/var/lib/nodeup"), { recursive: true });
  t.match(await fresh().converge(ONCE, signal), { restartsOwed: false });
  t.same(credentials(), first, "a take-over keeps the certificates on disk");

  ahead = renewAt - Date.now() + 60_000;
  system.takeChanges();
  t.ok((await fresh().reissue(null, signal)).expiresAt > expiresAt + 400 * DAY);
  t.same([system.takeChanges().filter((line) => /restart.*kubelet/.test(line)).length, ended], [1, []]);

  sick = "kube-apiserver";
  await t.rejects(fresh().restartPods(null, signal), { code: "RESTART_UNHEALTHY", message: /^kube-apiserver / });
  t.same(ended, ["healthcheck", "kube-apiserver"]);
  t.match(
    system.commands.find((line) => line.includes("==healthcheck")),
    'pod.name"~="^kube-apiserver-"',
    "of that pod alone",
  );

  sick = "";
  t.match(await fresh().converge(ONCE, signal), { restartsOwed: true }, "a run does not wait for the chain");
  await fresh().restartPods(null, signal);
  t.same(ended, [...new Set(ended)], "no pod is restarted twice");
  t.ok(ended.includes("kube-scheduler") && ended.includes("kube-controller-manager"));
  t.match(await fresh().converge(ONCE, signal), { restartsOwed: false });
});
