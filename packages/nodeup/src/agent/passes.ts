import type { Converged } from "../join/converge.ts";
import type { Transition } from "../join/lifecycle.ts";
import type { Renewal } from "../join/renew.ts";

/** All the work that the agent can order. Arguments and results are plain JSON, since they cross to another process. */
export interface Passes {
  /** Joins, or sets the machine right again, in one run or as many as `--retries` allows. */
  converge(argument: { once: boolean }, signal: AbortSignal): Promise<Converged>;
  /** False while the group has no action waiting. */
  completeHook(transition: Transition, signal: AbortSignal): Promise<boolean>;
  /** One line for each of our files that is no longer as planned. */
  findDrift(argument: null, signal: AbortSignal): Promise<string[]>;
  /** Replaces the certificates that end at that time. */
  renew(argument: { expiresAt: number }, signal: AbortSignal): Promise<Renewal>;
}

export interface Order {
  readonly pass: keyof Passes;
  readonly argument: unknown;
}

export type Report =
  | { readonly status: string }
  | { readonly alive: true }
  | { readonly result: unknown }
  | { readonly failure: { code: string; message: string; retryable: boolean; hint?: string | undefined } };
