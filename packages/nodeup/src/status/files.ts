import { rm } from "node:fs/promises";
import { type ErrorCode, type Problem, redact, writeFileAtomic } from "@nodeboot/daemon";
import * as z from "zod/mini";
import { jsonFile, STORED } from "../state/stored-files.ts";
import type { Root } from "../system/root.ts";

const PROBLEM = z.object({
  code: z.custom<ErrorCode>((code) => typeof code === "string"),
  message: z.string(),
  hint: z.optional(z.string()),
});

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
  /** When kOps's nodeup was started in our place, in ms since the boot. */
  handOverAt: z.optional(z.number()),
  /** The code of the error that caused that. */
  handOverReason: z.optional(z.string()),
  tasks: z.array(TASK),
});

/** The phases of a run that has ended well. */
export const SETTLED: readonly string[] = ["configured", "warming", "adopted", "handed-over"];

export type RunStatus = z.infer<typeof STATUS>;
export type TaskStatus = z.infer<typeof TASK>;

export const lastRunFile = jsonFile(STORED.lastRun, STATUS);

export const slowestRunFile = jsonFile(STORED.slowestRun, STATUS);

/** Call it before a run's first status. kOps's installer restarts the unit, and that run says nothing about the boot. */
export async function keepSlowestRun(root: Root): Promise<void> {
  const last = await lastRunFile.read(root);
  if (last && last.elapsedMs > ((await slowestRunFile.read(root))?.elapsedMs ?? 0))
    await slowestRunFile.write(root, last);
}

export async function recordHandOver(
  root: Root,
  change: Pick<RunStatus, "phase" | "summary" | "handOverAt" | "handOverReason">,
): Promise<void> {
  const run = await lastRunFile.read(root);
  if (run) await lastRunFile.write(root, { ...run, ...change, pid: process.pid });
}

export const driftFile = jsonFile(STORED.drift, z.object({ drifted: z.array(z.string()) }));

/** Set from when new certificates arrive until all that read them have been restarted. */
export async function markRenewal(root: Root, unfinished: boolean): Promise<void> {
  const path = await root.locate(STORED.renewing);
  await (unfinished ? writeFileAtomic(path, "", { mode: 0o600 }) : rm(path, { force: true }));
}

export function renewalIsUnfinished(root: Root): Promise<boolean> {
  return root.exists(STORED.renewing);
}

/** Why the agent's last try to renew certificates, or to restart the pods that read them, failed. */
export const holdUpFile = jsonFile(STORED.holdUp, z.object({ problem: PROBLEM }));

export function recordHoldUp(root: Root, { code, message, hint }: Problem): Promise<void> {
  return holdUpFile.write(root, { problem: { code, message: redact(message), hint } });
}
