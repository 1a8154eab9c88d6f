import { rm } from "node:fs/promises";
import { parseJson, type Problem, redact, writeFileAtomic } from "@nodeboot/daemon";
import { RUN_DIRECTORY } from "@nodeboot/plan/paths.ts";
import * as z from "zod/mini";
import type { Root } from "../system/root.ts";

const STATUS_FILE = `${RUN_DIRECTORY}/status.json`;
const SLOWEST_FILE = `${RUN_DIRECTORY}/slowest.json`;
const DRIFT_FILE = `${RUN_DIRECTORY}/drift.json`;
const RENEWAL_FILE = `${RUN_DIRECTORY}/renewing.v1`;
const HOLD_UP_FILE = `${RUN_DIRECTORY}/held-up.json`;

const PROBLEM = z.object({ code: z.string(), message: z.string(), hint: z.optional(z.string()) });

/** Times are ms from the start of the run. */
const TASK = z.object({
  id: z.string(),
  /** Of a task of the plan. */
  kind: z.optional(z.string()),
  startMs: z.number(),
  endMs: z.optional(z.number()),
  /** The task whose end let this one start. */
  waitedFor: z.optional(z.string()),
  failures: z.number(),
  lastError: z.optional(PROBLEM),
});

const STATUS = z.object({
  version: z.literal(1),
  pid: z.number(),
  build: z.optional(z.object({ version: z.string(), commit: z.string(), node: z.string() })),
  phase: z.enum(["joining", "configured", "warming", "adopted", "handed-over", "failed", "interrupted"]),
  summary: z.string(),
  problem: z.optional(PROBLEM),
  /** Wall time in ms. */
  startedAt: z.number(),
  elapsedMs: z.number(),
  tasks: z.array(TASK),
});

const DRIFT = z.object({ version: z.literal(1), drifted: z.array(z.string()) });

/** The phases of a run that has ended well. */
export const SETTLED: readonly string[] = ["configured", "warming", "adopted", "handed-over"];

export type RunStatus = z.infer<typeof STATUS>;
export type TaskStatus = z.infer<typeof TASK>;

export async function readRunStatus(root: Root): Promise<RunStatus | undefined> {
  return STATUS.safeParse(parseJson(await root.readText(STATUS_FILE))).data;
}

export async function writeRunStatus(root: Root, status: RunStatus): Promise<void> {
  await writeFileAtomic(await root.locate(STATUS_FILE), JSON.stringify(status), { mode: 0o600 });
}

export async function readSlowestRun(root: Root): Promise<RunStatus | undefined> {
  return STATUS.safeParse(parseJson(await root.readText(SLOWEST_FILE))).data;
}

/** Call it before a run's first status. kOps's installer restarts the unit, and that run says nothing about the boot. */
export async function keepSlowestRun(root: Root): Promise<void> {
  const last = await readRunStatus(root);
  if (last && last.elapsedMs > ((await readSlowestRun(root))?.elapsedMs ?? 0)) {
    await writeFileAtomic(await root.locate(SLOWEST_FILE), JSON.stringify(last), { mode: 0o600 });
  }
}

export async function recordHandOver(root: Root, summary: string): Promise<void> {
  const run = await readRunStatus(root);
  if (run) await writeRunStatus(root, { ...run, phase: "handed-over", summary });
}

export async function readDrift(root: Root): Promise<string[]> {
  return DRIFT.safeParse(parseJson(await root.readText(DRIFT_FILE))).data?.drifted ?? [];
}

export async function clearDrift(root: Root): Promise<void> {
  await rm(await root.locate(DRIFT_FILE), { force: true });
}

export async function writeDrift(root: Root, drifted: readonly string[]): Promise<void> {
  await writeFileAtomic(await root.locate(DRIFT_FILE), JSON.stringify({ version: 1, drifted }), { mode: 0o600 });
}

/** Set from when new certificates arrive until all that read them have been restarted. */
export async function markRenewal(root: Root, unfinished: boolean): Promise<void> {
  const path = await root.locate(RENEWAL_FILE);
  await (unfinished ? writeFileAtomic(path, "", { mode: 0o600 }) : rm(path, { force: true }));
}

export function renewalIsUnfinished(root: Root): Promise<boolean> {
  return root.exists(RENEWAL_FILE);
}

/** Why the agent's last try to renew certificates, or to restart the pods that read them, failed. */
export async function recordHoldUp(root: Root, failure: Problem | undefined): Promise<void> {
  const path = await root.locate(HOLD_UP_FILE);
  if (!failure) return rm(path, { force: true });
  const problem = { code: failure.code, message: redact(failure.message), hint: failure.hint };
  await writeFileAtomic(path, JSON.stringify({ version: 1, problem }), { mode: 0o600 });
}

export async function readHoldUp(root: Root): Promise<Problem | undefined> {
  const stored = z.object({ version: z.literal(1), problem: PROBLEM });
  return stored.safeParse(parseJson(await root.readText(HOLD_UP_FILE))).data?.problem;
}
