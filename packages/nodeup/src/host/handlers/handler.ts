import type { AwsApi, Imds } from "@nodeboot/aws";
import type { Log } from "@nodeboot/daemon";
import type { AssetCache } from "../../assets/cache.ts";
import type { Attempt } from "../../executor/executor.ts";
import type { Root } from "../root.ts";
import type { Exec } from "../exec.ts";
import type { Systemd } from "../systemd.ts";

/** `skipped` is for what `--root` cannot do. */
export type Outcome = "changed" | "unchanged" | "skipped";

/** What every handler gets. */
export interface FileContext extends Attempt {
  readonly root: Root;
  readonly log: Log;
  readonly cache: AssetCache;
  /** Something that this task watches has changed since it last acted. */
  readonly triggered: boolean;
  /** Must be awaited before a change becomes visible: it records, durably, who has to react. */
  readonly beforeChange: () => Promise<void>;
}

/** What a handler gets that acts on the running system. There is none under `--root`. */
export interface SystemContext extends FileContext {
  readonly exec: Exec;
  readonly systemd: Systemd;
  readonly imds: Imds;
  readonly aws: AwsApi;
}
