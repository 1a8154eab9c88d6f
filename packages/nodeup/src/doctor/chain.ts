import { Checkup, classify, DaemonError } from "@nodeboot/daemon";

const LINKS = [
  "config",
  "IMDS",
  "credentials",
  "clock",
  "DNS",
  "port",
  "TLS",
  "authentication",
  "hash",
  "assets",
  "kubelet",
  "API server",
] as const;

export type Link = (typeof LINKS)[number];

type Verdict =
  | { readonly result: "ok" | "skipped"; readonly evidence: string }
  | { readonly result: "failed" | "warning"; readonly error: DaemonError };

/** One failure with the words of all, and the code and fix of the first. */
export function combine(errors: readonly DaemonError[]): DaemonError {
  const first = classify(errors[0]);
  return new DaemonError(first.code, [...new Set(errors.map(({ message }) => message))].join("; "), first);
}

export async function tryEach<Item, Value>(
  items: readonly Item[],
  probe: (item: Item) => Promise<Value>,
): Promise<{ values: Value[]; errors: DaemonError[] }> {
  const results = await Promise.allSettled(items.map(probe));
  return {
    values: results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : [])),
    errors: results.flatMap((result) => (result.status === "rejected" ? [classify(result.reason)] : [])),
  };
}

/** One verdict for each link. Evidence arrives out of order, so a later verdict replaces an earlier one. */
export class Chain {
  readonly #verdicts = new Map<Link, Verdict>();

  pass(link: Link, evidence: string): void {
    this.#verdicts.set(link, { result: "ok", evidence });
  }

  skip(link: Link, evidence: string): void {
    this.#verdicts.set(link, { result: "skipped", evidence });
  }

  warn(link: Link, error: DaemonError): void {
    this.#verdicts.set(link, { result: "warning", error });
  }

  fail(link: Link, error: DaemonError): void {
    this.#verdicts.set(link, { result: "failed", error });
  }

  /** Returns what `examine` gave, or undefined after failing the link with what it threw. */
  async attempt<T>(link: Link, examine: () => Promise<T>): Promise<T | undefined> {
    try {
      return await examine();
    } catch (error) {
      this.fail(link, classify(error));
      return undefined;
    }
  }

  /** For a link that holds while any one of several ways works. */
  anyOf(link: Link, working: readonly string[], errors: readonly DaemonError[]): void {
    const evidence = working.join("; ");
    if (errors.length === 0) this.pass(link, evidence);
    else if (working.length > 0) this.warn(link, combine(errors).within(`${evidence}; but`));
    else this.fail(link, combine(errors));
  }

  /** Turns failures of these links into warnings. */
  excuse(links: readonly Link[], reason: string): void {
    for (const link of links) {
      const verdict = this.#verdicts.get(link);
      if (verdict?.result === "failed") this.warn(link, verdict.error.within(reason));
    }
  }

  conclude(signal: AbortSignal): Checkup {
    const checkup = new Checkup(signal);
    for (const link of LINKS) {
      const verdict = this.#verdicts.get(link);
      if (!verdict) checkup.skip("an earlier link keeps it from being tried", link);
      else if ("error" in verdict) checkup.fail(link, verdict.error, verdict.result);
      else if (verdict.result === "ok") checkup.pass(link, verdict.evidence);
      else checkup.skip(verdict.evidence, link);
    }
    return checkup;
  }
}
