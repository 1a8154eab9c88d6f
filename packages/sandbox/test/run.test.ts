import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { startCluster } from "../../../test/support/sandbox.ts";
import { requireRoot } from "../src/cluster/run.ts";
import { Sandbox } from "../src/index.ts";

t.test("a program gets a clean environment that names the sandbox, and the guard", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  worker.env.AWS_ENDPOINT_URL = "http://127.0.0.1:1";
  const script = "JSON.stringify([process.env, Object.keys(require.cache)])";
  const [env, loaded] = JSON.parse((await worker.run(process.execPath, "-p", script).exited).stdout);
  t.same(Object.keys(env).sort(), [
    "AWS_EC2_METADATA_SERVICE_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "HOME",
    "NODE_OPTIONS",
    "PATH",
  ]);
  t.same([env.AWS_ENDPOINT_URL, env.AWS_EC2_METADATA_SERVICE_ENDPOINT], [sandbox.aws.url, worker.imds.url]);
  t.match(loaded, [/guard\/preload.cjs$/]);
});

t.test("our flags follow the subcommand, and closing ends what still runs", async (t) => {
  const distDirectory = t.testdir();
  const script = '#!/bin/sh\nsystemd-notify --ready\necho "$@" >&2\nexec sleep 60\n';
  writeFileSync(join(distDirectory, "nodeup"), script, { mode: 0o755 });
  const { sandbox, worker } = await startCluster(t, { distDirectory });
  worker.notify = true;
  const run = worker.nodeup("doctor", "--v=2");
  t.equal(
    await run.waitForLog(/^doctor/),
    `doctor --conf=${worker.conf} --root=${worker.root} --dns-server=${sandbox.dns.address} --v=2`,
  );
  t.same(run.notifications, ["--ready"]);
  t.throws(() => worker.run(join(distDirectory, "nodeup")), /without --root/);
  await sandbox.close();
  t.equal(run.result.signal, "SIGKILL");
  t.notOk(existsSync(sandbox.directory));
  await t.rejects(run.waitForLog("never"), /before it ended/);
});

t.test("only a scratch root will do", async (t) => {
  for (const args of [[], ["--root="], ["--root"], ["--root=/a", "-root", "/"], ["--root=.."]]) {
    t.throws(() => requireRoot(args, "/tmp"), /without --root/);
  }
  t.doesNotThrow(() => requireRoot(["-root", "/tmp/a"], "/tmp"));
});

t.test("closing fails when a program reported a refusal by the guard", async (t) => {
  const sandbox = await Sandbox.start();
  await (await sandbox.addWorker()).run("/bin/sh", "-c", "echo 'LOOPBACK_ONLY: refused to do it' >&2").exited;
  await t.rejects(sandbox.close(), /tried to leave loopback/);
});
