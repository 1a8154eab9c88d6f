import type { Imds, InstanceCredentials } from "@nodeboot/aws";
import type { Clock, Egress, Log, Random } from "@nodeboot/daemon";
import type { DownloadMeter } from "../assets/meter.ts";
import type { Pace } from "../controller/pace.ts";
import type { Resolve } from "../controller/resolve.ts";
import type { Exec } from "../host/exec.ts";
import type { Root } from "../host/root.ts";

/** Every effect that nodeup has. Only `main` fills it with real ones. */
export interface World {
  readonly root: Root;
  /** Absent under `--root`, where only files may change. */
  readonly exec: Exec | undefined;
  readonly imds: Imds;
  readonly credentials: InstanceCredentials;
  readonly egress: Egress;
  readonly resolve: Resolve;
  /** One for the process, so that it outlasts a run's deadline. */
  readonly pace: Pace;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly meter?: DownloadMeter | undefined;
}
