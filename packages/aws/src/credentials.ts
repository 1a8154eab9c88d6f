import { type Clock, DaemonError, untilAborted } from "@nodeboot/daemon";
import { badReply, type Imds } from "./imds.ts";

export interface RoleCredentials {
  readonly role: string;
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken: string;
  readonly expiration: Date;
}

// EC2 offers new credentials at least five minutes before the old ones expire.
const RENEW_EARLY_MS = 5 * 60_000;
// Expiry is wall time, which may be wrong here, so age is limited too.
const LONGEST_REUSE_MS = 15 * 60_000;

/** The instance profile's credentials, read through the one IMDSv2 client and kept until near their end. */
export class InstanceCredentials {
  readonly #imds: Imds;
  readonly #clock: Clock;
  #held: { credentials: RoleCredentials; readAt: number } | undefined;
  #reading: Promise<RoleCredentials> | undefined;

  constructor(imds: Imds, clock: Clock) {
    this.#imds = imds;
    this.#clock = clock;
  }

  async get(signal: AbortSignal): Promise<RoleCredentials> {
    if (this.#held) {
      const { credentials, readAt } = this.#held;
      const leftMs = credentials.expiration.getTime() - this.#clock.now();
      if (leftMs > RENEW_EARLY_MS && this.#clock.monotonic() - readAt < LONGEST_REUSE_MS) return credentials;
    }
    this.#reading ??= this.#read().finally(() => (this.#reading = undefined));
    return untilAborted(this.#reading, signal);
  }

  /** Call this after AWS has refused them. */
  forget(): void {
    this.#held = undefined;
  }

  async #read(): Promise<RoleCredentials> {
    const shared = new AbortController().signal;
    const role = (await this.#imds.optional("meta-data/iam/security-credentials/", shared))?.split("\n")[0];
    if (!role) {
      throw new DaemonError("CREDENTIALS_MISSING", "instance metadata offers no role credentials", {
        cheap: true,
        hint: "they can lag at boot; if this lasts, attach the group's instance profile",
      });
    }
    const fields = ["AccessKeyId", "SecretAccessKey", "Token", "Expiration"] as const;
    const found = await this.#imds.document(`meta-data/iam/security-credentials/${role}`, fields, shared);
    if (Number.isNaN(Date.parse(found.Expiration))) throw badReply("gives credentials whose Expiration is not a date");
    const credentials = {
      role,
      accessKeyId: found.AccessKeyId,
      secretAccessKey: found.SecretAccessKey,
      sessionToken: found.Token,
      expiration: new Date(found.Expiration),
    };
    this.#held = { credentials, readAt: this.#clock.monotonic() };
    return credentials;
  }
}
