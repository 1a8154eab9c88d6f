import { type InstanceIdentity, readIdentity } from "@nodeboot/aws";
import { DaemonError, formatDuration } from "@nodeboot/daemon";
import { describeSkew } from "../controller/signer.ts";
import { type Examination, trueTime } from "./examination.ts";

const NOTABLE_SKEW_MS = 60_000;
/** AWS refuses a signature that is further from its own time. */
export const SIGNATURE_WINDOW_MS = 15 * 60_000;

export async function checkImds({ chain, world, signal }: Examination): Promise<InstanceIdentity> {
  const identity = await readIdentity(world.imds, signal);
  chain.pass("IMDS", `this is ${identity.instanceId} in ${identity.availabilityZone}, account ${identity.accountId}`);
  return identity;
}

/** Returns the role's name. */
export async function checkCredentials({ chain, world, signal }: Examination): Promise<string> {
  const { role, expiration } = await world.credentials.get(signal);
  const leftMs = expiration.getTime() - trueTime(world);
  if (leftMs <= 0) {
    throw new DaemonError(
      "CREDENTIALS_EXPIRED",
      `IMDS serves credentials of ${role} that expired at ${expiration.toISOString()}`,
      {
        retryable: true,
        hint: "EC2 cannot renew them; check that the role exists and trusts ec2.amazonaws.com, then attach the profile again",
      },
    );
  }
  chain.pass("credentials", `role ${role}, valid for ${formatDuration(leftMs)}`);
  return role;
}

/** Judges by IMDS where it gave its time, since the controller's clock can be the wrong one. */
export function checkClock({ chain, world }: Examination, controllerSkewMs: number | undefined): void {
  const readings = [
    { whose: "IMDS's", skewMs: world.imds.skewMs },
    { whose: "the controller's", skewMs: controllerSkewMs },
  ].flatMap(({ whose, skewMs }) => (skewMs === undefined ? [] : [{ whose, skewMs, size: Math.abs(skewMs) }]));
  const [judge] = readings;
  if (!judge) return chain.skip("clock", "neither IMDS nor the controller gave its time");
  const comparisons = readings.map(({ whose, skewMs, size }) =>
    // A Date header has whole seconds.
    size < 2000 ? `within 2s of ${whose}` : `${describeSkew(skewMs)} ${whose}`,
  );
  const evidence = `this node's clock is ${comparisons.join(" and ")}`;
  if (readings.every(({ size }) => size < NOTABLE_SKEW_MS)) return chain.pass("clock", evidence);
  const where = judge.size < NOTABLE_SKEW_MS ? "on the control-plane instance" : "here";
  const hint = `check time sync ${where} with \`chronyc tracking\`; AWS refuses signatures that are 15 minutes off`;
  const error = new DaemonError("CLOCK_SKEW", evidence, { retryable: true, hint });
  if (judge.size > SIGNATURE_WINDOW_MS) chain.fail("clock", error);
  else chain.warn("clock", error);
}
