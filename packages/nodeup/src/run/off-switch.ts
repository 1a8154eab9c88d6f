import { DaemonError } from "@nodeboot/daemon";
import { effectiveFileAssets, type NodeupConfig } from "@nodeboot/kops";
import { OFF_SWITCH } from "../system/paths.ts";
import type { Root } from "../system/root.ts";

/** The operator can make the file in the image, in user data, or for one instance group as a fileAsset. */
export async function refuseIfSwitchedOff(root: Root, config?: NodeupConfig): Promise<void> {
  const inConfig = config && effectiveFileAssets(config).some(({ path }) => path === OFF_SWITCH);
  if (!inConfig && !(await root.exists(OFF_SWITCH))) return;
  const how = inConfig ? `the config has a fileAsset at ${OFF_SWITCH}` : `${OFF_SWITCH} exists`;
  throw new DaemonError("SWITCHED_OFF", `this nodeup is switched off: ${how}`, { retryable: false });
}
