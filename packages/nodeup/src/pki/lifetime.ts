import { createHash, X509Certificate } from "node:crypto";

const DAY_MS = 86_400_000;
/** For a peer whose clock is behind. */
export const BACKDATE_MS = 2 * DAY_MS;

/** From 0 up to 1, and different between instances, so that those launched together do not renew together. */
function shareOf(instanceId: string): number {
  return createHash("sha256").update(instanceId).digest().readUInt32BE() / 2 ** 32;
}

/** As in kOps. */
export function usualLifetimeMs(instanceId: string): number {
  return (455 + 30 * shareOf(instanceId)) * DAY_MS;
}

/** On the 30th day before it expires or, if that is later, between half and two thirds of its life. */
export function renewalTime(certificate: string, instanceId: string): number {
  const { validFrom, validTo } = new X509Certificate(certificate);
  const end = Date.parse(validTo);
  const span = end - Date.parse(validFrom);
  const lifetimeMs = span > BACKDATE_MS ? span - BACKDATE_MS : span;
  const share = shareOf(instanceId);
  return Math.round(end - Math.min((30 - share) * DAY_MS, lifetimeMs * (1 / 2 - share / 6)));
}
