import { classify } from "./errors.ts";
import { redact } from "./redact.ts";

export interface Finding {
  readonly link: string;
  /** `skipped` means that an earlier link keeps this one from being tried. */
  readonly result: "ok" | "warning" | "failed" | "skipped";
  readonly evidence: string;
  readonly code?: string;
  readonly fix?: string | undefined;
}

/** The findings of a `doctor` command, in the order of the chain. */
export class Checkup {
  readonly findings: Finding[] = [];
  readonly #signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** Tries one link. Returns what `probe` gave, or undefined after recording why it threw. */
  async check<T>(
    link: string,
    probe: () => Promise<T>,
    evidence: (value: T) => string,
    onFailure: "failed" | "warning" = "failed",
  ): Promise<T | undefined> {
    try {
      const value = await probe();
      this.pass(link, evidence(value));
      return value;
    } catch (error) {
      this.fail(link, error, onFailure);
      return undefined;
    }
  }

  pass(link: string, evidence: string): void {
    this.findings.push({ link, result: "ok", evidence: redact(evidence) });
  }

  fail(link: string, error: unknown, result: "failed" | "warning"): void {
    this.#signal.throwIfAborted();
    const { code, message, hint } = classify(error);
    this.findings.push({ link, result, evidence: redact(message.trim()), code, fix: hint });
  }

  skip(reason: string, ...links: string[]): void {
    for (const link of links) this.findings.push({ link, result: "skipped", evidence: reason });
  }

  get firstBroken(): Finding | undefined {
    return this.findings.find(({ result }) => result === "failed");
  }

  render(output: "text" | "json"): string {
    const broken = this.firstBroken;
    if (output === "json") {
      return JSON.stringify({ healthy: !broken, firstBroken: broken?.link ?? null, checks: this.findings }, null, 2);
    }
    const width = Math.max(...this.findings.map(({ link }) => link.length));
    const rows = this.findings.map(({ link, result, evidence, code, fix }) => {
      const row = `${(result === "failed" ? "FAILED" : result).padEnd(8)}${link.padEnd(width)}  ${evidence}`;
      return code ? `${row} [${code}]${fix ? `\n${" ".repeat(width + 10)}fix: ${fix}` : ""}` : row;
    });
    return `${rows.join("\n")}\n\n${broken ? `The first broken link is: ${broken.link}` : "No broken link was found."}`;
  }
}
