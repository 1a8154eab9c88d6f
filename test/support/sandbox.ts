import { Sandbox, type SandboxOptions, type WorkerOptions } from "@nodeboot/sandbox";
import type { Test } from "tap";

/** A sandbox that closes when the test ends. */
export async function startSandbox(t: Test, options?: SandboxOptions) {
  const sandbox = await Sandbox.start(options);
  t.teardown(() => sandbox.close());
  return sandbox;
}

/** A healthy control plane whose record is published, and a worker that has not yet run nodeup. */
export async function startCluster(t: Test, options?: SandboxOptions, workerOptions?: WorkerOptions) {
  const sandbox = await startSandbox(t, options);
  const master = await sandbox.addControlPlane();
  sandbox.publish(master);
  return { sandbox, master, worker: await sandbox.addWorker(workerOptions) };
}
