import { type Run, Sandbox } from "@nodeboot/sandbox";

export async function withCluster<T>(work: (cluster) => Promise<T>): Promise<T> {
  const sandbox = await Sandbox.start();
  try {
    const master = await sandbox.addControlPlane();
    sandbox.publish(master);
    return await work({ sandbox, master });
  } finally {
    await sandbox.close();
  }
}

export async function succeeded(run: Run) {
  const result = await run.exited;
  if (result.status !== 0) throw new Error(`it ended with ${result.status ?? result.signal}:\n${result.stderr}`);
  return result;
}

/** Loads one of this folder's probes into the programs that the machine starts. */
export function preload(machine, name: string): void {
  machine.env.NODE_OPTIONS = `--require ${JSON.stringify(`${import.meta.dirname}/${name}`)}`;
}
