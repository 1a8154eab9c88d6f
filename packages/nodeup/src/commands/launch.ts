import { existsSync } from "node:fs";
import { errorMessage, type Runtime, writeFileAtomic } from "@nodeboot/daemon";
import { parseUserData } from "@nodeboot/kops";
import { type Attempt, runJob } from "../executor/executor.ts";
import { Systemd } from "../host/systemd.ts";
import type { World } from "../join/world.ts";
import { DEFAULT_CONF, type Options } from "../options.ts";
import { OFF_SWITCH, OWN_UNIT } from "../state/paths.ts";
import { UNOBSERVED } from "../status/progress.ts";

// User data waits behind the launcher.
const PATIENCE_MS = 5000;

/** Starts the join ahead of user data where that is certainly safe. Otherwise it does nothing, which is no failure. */
export async function launch(options: Options, world: World, { signal }: Runtime): Promise<void> {
  const { root, exec, log } = world;
  const reason = await placeBootConfig(options.conf ?? (await root.locate(DEFAULT_CONF)), world, signal).catch(
    errorMessage,
  );
  if (reason) return log.info(`leaving the start to user data: ${reason}`);
  if (!exec) return log.info(`the boot config is in place; skipped under --root: starting ${OWN_UNIT}`);
  await new Systemd(exec).queue("start", OWN_UNIT, signal);
  log.info(`started ${OWN_UNIT} without waiting for user data`);
}

/** Returns the reason for not doing so. */
async function placeBootConfig(conf: string, world: World, signal: AbortSignal): Promise<string | undefined> {
  if (await world.root.exists(OFF_SWITCH)) return `${OFF_SWITCH} exists`;
  // User data runs only at the first boot, and what it wrote then stands.
  if (existsSync(conf)) return undefined;
  const job = { id: "UserData", after: [], run: (attempt: Attempt) => world.imds.bytes("user-data", attempt.signal) };
  const bytes = await runJob(job, { ...world, observer: UNOBSERVED, timeoutMs: PATIENCE_MS }, signal);
  if (!bytes) return "the instance has none";
  const { bootConfig, obstacles } = await parseUserData(bytes);
  if (bootConfig === undefined) return "it is not kOps's";
  if (obstacles.length > 0) return `it holds ${obstacles.join(" and ")}, which may have to run first`;
  await writeFileAtomic(conf, bootConfig, { mode: 0o644 });
  return undefined;
}
