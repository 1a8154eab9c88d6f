import { parseJson, writeFileAtomic } from "@nodeboot/daemon";
import { RUN_DIRECTORY } from "@nodeboot/plan/paths.ts";
import * as z from "zod/mini";
import type { Root } from "../system/root.ts";

const FILE = `${RUN_DIRECTORY}/restarting.json`;

const Restart = z.object({ ended: z.array(z.string()), since: z.number() });
const Stored = z.object({ version: z.literal(1), restarts: z.record(z.string(), Restart) });

/** A pod that has not yet been seen healthy again: the containers that were told to end, and when, in wall time. */
export type Restart = z.infer<typeof Restart>;

/** By task id. A reboot restarts every pod, and forgets them. */
export async function restartsUnderWay(root: Root): Promise<Record<string, Restart>> {
  return Stored.safeParse(parseJson(await root.readText(FILE))).data?.restarts ?? {};
}

export async function recordRestart(root: Root, id: string, restart: Restart | undefined): Promise<void> {
  const restarts = { ...(await restartsUnderWay(root)), [id]: restart };
  await writeFileAtomic(await root.locate(FILE), JSON.stringify({ version: 1, restarts }), { mode: 0o600 });
}
