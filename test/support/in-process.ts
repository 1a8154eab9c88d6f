import { Imds, InstanceCredentials } from "@nodeboot/aws";
import { Egress, systemClock } from "@nodeboot/daemon";
import { RecordingLog, type Sandbox, seededRandom, type Worker } from "@nodeboot/sandbox";
import { AssetCache } from "../../packages/nodeup/src/assets/cache.ts";
import { Pace } from "../../packages/nodeup/src/controller/pace.ts";
import { createResolve } from "../../packages/nodeup/src/controller/resolve.ts";
import { Root } from "../../packages/nodeup/src/host/root.ts";
import { readBootConfig } from "../../packages/nodeup/src/join/config-files.ts";
import { converge } from "../../packages/nodeup/src/join/converge.ts";
import { finishTransition } from "../../packages/nodeup/src/join/lifecycle.ts";
import { KeyPool } from "../../packages/nodeup/src/pki/keys.ts";
import { FakeSystem } from "./fake-system.ts";

/** nodeup in this process, on a worker's scratch root and a FakeSystem: the way to see what `--root` skips. */
export function inProcess(sandbox: Sandbox, worker: Worker) {
  const [system, log, root] = [new FakeSystem(), new RecordingLog(), new Root(worker.root)];
  // Twenty times as fast, so that retries take no time worth waiting for.
  const clock = { ...systemClock, after: (ms, callback) => systemClock.after(ms < 1000 ? ms / 20 : ms, callback) };
  const imds = new Imds(worker.imds.url, clock);
  const world = {
    root,
    exec: system.exec,
    imds,
    credentials: new InstanceCredentials(imds, clock),
    egress: new Egress({}),
    resolve: createResolve(root, sandbox.dns.address),
    pace: new Pace(clock, seededRandom(2)),
    clock,
    random: seededRandom(1),
    log,
  };
  const observer = { started() {}, failed() {}, finished() {} };
  const cache = new AssetCache({ ...world, directory: worker.path("/var/cache/nodeup") });
  const run = async (signal = new AbortController().signal) => {
    process.env.AWS_ENDPOINT_URL = sandbox.aws.url;
    const executor = { ...world, observer, timeoutMs: 30_000 };
    const converged = await converge(await readBootConfig(worker.conf, log), cache, {
      world,
      executor,
      arch: "amd64",
      keys: new KeyPool(),
      signal,
    });
    if (converged.transition) await finishTransition(converged.transition, world, executor, signal);
  };
  return { system, log, world, run };
}
