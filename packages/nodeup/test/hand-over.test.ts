import { chmodSync } from "node:fs";
import { DaemonError } from "@nodeboot/daemon";
import { FakeClock, RecordingLog, until } from "@nodeboot/sandbox";
import t from "tap";
import { inProcess } from "../../../test/support/in-process.ts";
import { startCluster } from "../../../test/support/sandbox.ts";
import { handOverIn } from "../src/agent/hand-over.ts";
import { Root } from "../src/system/root.ts";
import { localOperations } from "../src/run/local-operations.ts";
import { withLock } from "../src/state/lock.ts";

const { signal } = new AbortController();

t.test("kOps's nodeup runs once its installer has, and the watchdog is fed for as long as it takes", async (t) => {
  const { worker } = await startCluster(t);
  const [clock, log, ready] = [new FakeClock(), new RecordingLog(), []];
  let beats = 0;
  const notifier = { status() {}, ready: (text) => ready.push(text), alive: () => beats++ };
  const handOver = handOverIn(new Root(worker.root), false, { clock, log, notifier, env: process.env });
  const refusal = new DaemonError("UNSUPPORTED", "no", { retryable: false });
  await t.rejects(handOver(refusal, signal), { code: "HAND_OVER_PENDING" });

  const script = `#!/bin/sh\ncd ${worker.root}; echo "$*" >args; until [ -e done ]; do sleep 0.05; done\n`;
  worker.write("/opt/kops/bin/nodeup", script);
  chmodSync(worker.path("/opt/kops/bin/nodeup"), 0o755);
  const unit = "[Service]\nExecStart=/opt/kops/bin/nodeup --conf=/c --v=8\nType=oneshot\n";
  worker.write("/usr/lib/systemd/system/kops-configuration.service", unit);
  worker.write("/var/lib/nodeup/node.json", "{}");
  const handing = handOver(refusal, signal);
  await until(() => worker.exists("/args"));
  await clock.advance(600_000);
  t.same([beats, ready], [600, []]);
  worker.write("/done", "");
  await handing;
  t.same([worker.read("/args"), ready.length], ["--conf=/c --v=8\n", 1]);
  t.notOk(worker.exists("/var/lib/nodeup/node.json"), "what we saved no longer describes the machine");
});

t.test("the watchdog is fed while another nodeup holds the lock", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const { services, log } = inProcess(sandbox, worker);
  const [clock, stop] = [new FakeClock(), new AbortController()];
  let beats = 0;
  const options = { conf: worker.conf, arch: "amd64", retries: 0, "task-timeout": 30_000 };
  const operations = localOperations(options, { ...services, clock }, { status() {}, alive: () => beats++ });
  await withLock(services.root, log, signal, async () => {
    const waiting = operations.converge({ once: true }, stop.signal);
    await until(() => log.text.includes("another nodeup"));
    await clock.advance(600_000);
    stop.abort();
    await t.rejects(waiting);
  });
  t.equal(beats, 600);
});
