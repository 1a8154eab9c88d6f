import type { Random } from "@nodeboot/daemon";

/** When kOps 1.36.2's nodeup asks again, from its source. It reads no Retry-After. */
export const KOPS = {
  /** After a failed lookup, or any reply but 200 to the config request, the whole run starts again. */
  afterFailedRunMs: 30_000,
  /** After any reply but 200 to the certificate request. */
  afterFailedTaskMs: 10_000,
  requestTimeoutMs: 15_000,
  /** After a request that got no reply: doubling with no cap, plus up to a tenth. */
  afterNoReplyMs: (failures: number, random: Random) => 1000 * 2 ** (failures - 1) * (1 + random() / 10),
};

/** How long after an outage, which began with its first try, kOps tries again. */
export function kopsLagMs(missing: "name" | "port", outageMs: number, random: Random): number {
  let at = 0;
  for (let failures = 1; at < outageMs; failures++) {
    at += missing === "name" ? KOPS.afterFailedRunMs : KOPS.afterNoReplyMs(failures, random);
  }
  return at - outageMs;
}
