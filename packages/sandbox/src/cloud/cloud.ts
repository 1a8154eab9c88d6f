import { randomBytes } from "node:crypto";
import type { Clock } from "@nodeboot/daemon";
import type { Instance } from "./instance.ts";
import { type Partition, partitionOf } from "./partition.ts";
import type { Role } from "./role.ts";

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken: string;
  expiration: Date;
}

export interface Session {
  readonly credentials: Credentials;
  readonly instance: Instance;
  readonly role: Role;
}

export function randomId(prefix: string): string {
  return `${prefix}-0${randomBytes(8).toString("hex")}`;
}

/** One account in one region: its instances, and the credentials that they hold. */
export class Cloud {
  readonly accountId = "123456789012";
  readonly vpcId = randomId("vpc");
  readonly clock: Clock;
  readonly region: string;
  readonly partition: Partition;
  readonly instances = new Map<string, Instance>();
  /** By access key id. */
  readonly sessions = new Map<string, Session>();
  /** How far AWS's time is ahead of the programs' time. */
  clockOffsetMs = 0;

  constructor(clock: Clock, region: string) {
    this.clock = clock;
    this.region = region;
    this.partition = partitionOf(region);
  }

  get availabilityZone(): string {
    return `${this.region}a`;
  }

  now(): number {
    return this.clock.now() + this.clockOffsetMs;
  }

  openSession(instance: Instance, lifetimeMs: number): Session {
    const credentials = {
      accessKeyId: `ASIA${randomBytes(8).toString("hex").toUpperCase()}`,
      secretAccessKey: randomBytes(30).toString("base64"),
      sessionToken: `IQoJb3JpZ2luX2Vj${randomBytes(120).toString("base64")}`,
      expiration: new Date(this.now() + lifetimeMs),
    };
    const session = { credentials, instance, role: instance.role };
    this.sessions.set(credentials.accessKeyId, session);
    return session;
  }

  arnOf({ role, instance }: Session): string {
    return `arn:${this.partition.name}:sts::${this.accountId}:assumed-role/${role.name}/${instance.id}`;
  }
}
