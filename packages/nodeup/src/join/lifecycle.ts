import { type AwsApi, AwsError, createAwsApi } from "@nodeboot/aws";
import type { Log } from "@nodeboot/daemon";
import { type Attempt, type ExecutorSettings, runJob } from "../executor/executor.ts";
import type { Root } from "../host/root.ts";
import { Markers } from "../state/markers.ts";
import { RUN_DIRECTORY } from "../state/paths.ts";
import type { World } from "./world.ts";

export const WARM_POOL_HOOK = "kops-warmpool";

/** An instance on its way into the warm pool or into service. */
export interface Transition {
  readonly region: string;
  readonly group: string;
  readonly instanceId: string;
  /** Such as `Warmed:Stopped` or `InService`. */
  readonly targetState: string | undefined;
}

/** Returns false when the group has no action waiting, which may only mean not yet. */
export async function finishTransition(
  transition: Transition,
  world: World,
  executor: ExecutorSettings,
  signal: AbortSignal,
): Promise<boolean> {
  if (!world.exec) {
    world.log.info(`skipped under --root: completing lifecycle hook ${WARM_POOL_HOOK}`);
    return true;
  }
  const aws = createAwsApi({ ...world, region: transition.region });
  const run = (attempt: Attempt): Promise<boolean> => completeHook(transition, { ...world, aws }, attempt.signal);
  const done = await runJob({ id: "LifecycleHook", after: [], run }, executor, signal);
  if (!done) world.log.info(`${transition.group} has no ${WARM_POOL_HOOK} action waiting for this instance`);
  return done;
}

async function completeHook(
  { group, instanceId, targetState = "unknown" }: Transition,
  { aws, root, log }: { aws: AwsApi; root: Root; log: Log },
  signal: AbortSignal,
): Promise<boolean> {
  const completed = new Markers(root, `${RUN_DIRECTORY}/lifecycle.v1`);
  if (await completed.has(targetState)) return true;
  const { LifecycleHooks = [] } = await aws.autoScaling(
    "DescribeLifecycleHooks",
    { AutoScalingGroupName: group, LifecycleHookNames: [WARM_POOL_HOOK] },
    signal,
  );
  if (LifecycleHooks.length === 0) return false;
  try {
    const action = { AutoScalingGroupName: group, LifecycleHookName: WARM_POOL_HOOK, InstanceId: instanceId };
    await aws.autoScaling("CompleteLifecycleAction", { ...action, LifecycleActionResult: "CONTINUE" }, signal);
  } catch (error) {
    if (error instanceof AwsError && error.message.includes("No active Lifecycle Action")) return false;
    throw error;
  }
  // An instance can return to the pool and leave it again within one boot.
  await completed.clearAll();
  await completed.set(targetState);
  log.info(`completed lifecycle hook ${WARM_POOL_HOOK} of ${group} (target state: ${targetState})`);
  return true;
}
