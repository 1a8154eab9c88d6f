import { BUILD, describeBuild } from "./build.ts";
import { classify, DaemonError } from "./errors.ts";
import type { Problem } from "./log.ts";
import { redact } from "./redact.ts";

/** The type of the condition that nodeup's agent keeps on its Node. */
export const HEALTH_CONDITION = "NodebootHealthy";

export interface Fault {
  readonly result: "warning" | "failed";
  readonly problem: Problem;
  /** Tells two faults with one code apart. It must stay the same for as long as the fault lasts. */
  readonly identity?: string | undefined;
  /** It says no more than that the node, or a run, is still under way. That is neither health nor a fault. */
  readonly isStarting?: boolean;
  /** It cannot be the cause of another fault, so it is listed after them all. */
  readonly isMinor?: boolean;
}

export interface Skipped {
  readonly result: "skipped";
  readonly evidence: string;
  /** `blocked`: a check that this one depends on has not passed. `not applicable`: there can be no fault now. */
  readonly why?: "blocked" | "not applicable" | undefined;
}

export type CheckResult = { readonly result: "ok"; readonly evidence: string } | Skipped | Fault;
export type Finding = CheckResult & { readonly name: string };

export const BLOCKED: Skipped = { result: "skipped", evidence: "an earlier check has to pass first", why: "blocked" };

export function passed(evidence: string): CheckResult {
  return { result: "ok", evidence: redact(evidence) };
}

export function skipped(evidence: string, why?: Skipped["why"]): Skipped {
  return { result: "skipped", evidence, why };
}

export function failed({ code, message, hint }: Problem, identity?: string): Fault {
  return { result: "failed", problem: { code, message: redact(message.trim()), hint }, identity };
}

export function warning(problem: Problem): Fault {
  return { ...failed(problem), result: "warning" };
}

export function isFailed<Result extends CheckResult>(result: Result): result is Result & Fault {
  return result.result === "failed";
}

/** One failure with the messages of all, and the code and fix of the first. */
export function combine(errors: readonly DaemonError[]): DaemonError {
  const first = classify(errors[0]);
  return new DaemonError(first.code, [...new Set(errors.map(({ message }) => message))].join("; "), first);
}

/** For something that works while any one of several ways does. */
export function anyOf(working: readonly string[], errors: readonly DaemonError[]): CheckResult {
  const evidence = working.join("; ");
  if (errors.length === 0) return passed(evidence);
  return working.length > 0 ? warning(combine(errors).within(`${evidence}; but`)) : failed(combine(errors));
}

export async function tryEach<Item, Value>(
  items: readonly Item[],
  attempt: (item: Item) => Value | Promise<Value>,
): Promise<{ values: Value[]; errors: DaemonError[] }> {
  const results = await Promise.allSettled(items.map(async (item) => attempt(item)));
  return {
    values: results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : [])),
    errors: results.flatMap((result) => (result.status === "rejected" ? [classify(result.reason)] : [])),
  };
}

/** A finding as `--output=json` shows it. */
export interface FindingJson {
  readonly link: string;
  readonly result: CheckResult["result"];
  readonly evidence: string;
  readonly code?: string;
  readonly fix?: string | undefined;
}

export function findingsAsJson(findings: readonly Finding[]): {
  healthy: boolean;
  firstBroken: string | null;
  checks: FindingJson[];
} {
  const checks = findings.map(({ name: link, ...found }) => {
    if (!("problem" in found)) return { link, result: found.result, evidence: found.evidence };
    const { message, code, hint } = found.problem;
    return { link, result: found.result, evidence: message, code, fix: hint };
  });
  const firstBroken = findings.find(isFailed)?.name ?? null;
  return { healthy: !firstBroken, firstBroken, checks };
}

/** What a `doctor` command prints. */
export function renderFindings(program: string, findings: readonly Finding[], output: "text" | "json"): string {
  const json = findingsAsJson(findings);
  if (output === "json") return JSON.stringify({ ...json, build: BUILD }, null, 2);
  const width = Math.max(...findings.map(({ name }) => name.length));
  const rows = json.checks.map(({ link: name, result, evidence, code, fix }) => {
    const row = `${(result === "failed" ? "FAILED" : result).padEnd(8)}${name.padEnd(width)}  ${evidence}`;
    return code ? `${row} [${code}]${fix ? `\n${" ".repeat(width + 10)}fix: ${fix}` : ""}` : row;
  });
  const blocked = findings.filter((finding) => finding.result === "skipped" && finding.why === "blocked").length;
  const noFailure = `No check has failed.${blocked > 0 ? ` Checks that could not be made yet: ${blocked}.` : ""}`;
  const verdict = json.firstBroken ? `The first failed check is: ${json.firstBroken}` : noFailure;
  return `${describeBuild(program)}\n\n${rows.join("\n")}\n\n${verdict}`;
}
