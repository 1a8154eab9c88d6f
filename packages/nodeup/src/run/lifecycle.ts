import { AwsError, LIFECYCLE_STATE } from "@nodeboot/aws";
import { classify, errorCode } from "@nodeboot/daemon";
import { RUN_DIRECTORY } from "@nodeboot/plan/paths.ts";
import { type Attempt, type ExecutorSettings, runJob } from "../executor/executor.ts";
import { Markers } from "../state/markers.ts";
import type { Services } from "../system/services.ts";

export const WARM_POOL_HOOK = "kops-warmpool";

/** An instance on its way into the warm pool or into service. */
export interface Transition {
  readonly group: string;
  readonly instanceId: string;
  /** Such as `Warmed:Stopped` or `InService`. */
  readonly targetState: string | undefined;
  /** The config says that the group has a hook. Otherwise it only might. */
  readonly expected: boolean;
}

/** Returns false when the group has no action waiting, which may only mean not yet. */
export async function finishTransition(
  transition: Transition,
  services: Services,
  executor: ExecutorSettings,
  signal: AbortSignal,
): Promise<boolean> {
  if (!services.exec) {
    services.log.info(`skipped under --root: completing lifecycle hook ${WARM_POOL_HOOK}`);
    return true;
  }
  const run = (attempt: Attempt): Promise<boolean> => completeHook(transition, services, attempt.signal);
  if (transition.expected) return runJob({ id: "LifecycleHook", after: [], run }, executor, signal);
  return run({ signal, report: () => {} }).catch((error: unknown) => {
    // kOps lets only a warm pool's role ask, so a denial is the usual answer.
    if (errorCode(error) === "AWS_DENIED") return true;
    signal.throwIfAborted();
    services.log.warn(classify(error).within("cannot look for a lifecycle hook"));
    return false;
  });
}

async function completeHook(
  { group, instanceId, targetState = "unknown" }: Transition,
  { aws, imds, root, log }: Services,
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
  // The action that waits now may be that of a move for which the machine has not been set up.
  if (((await imds.optional(LIFECYCLE_STATE, signal)) ?? "unknown") !== targetState) return false;
  // An instance can return to the pool and leave it again within one boot, and we may be killed once it has moved.
  await completed.clearAll();
  try {
    const action = { AutoScalingGroupName: group, LifecycleHookName: WARM_POOL_HOOK, InstanceId: instanceId };
    await aws.autoScaling("CompleteLifecycleAction", { ...action, LifecycleActionResult: "CONTINUE" }, signal);
  } catch (error) {
    if (error instanceof AwsError && error.message.includes("No active Lifecycle Action")) return false;
    throw error;
  }
  await completed.set(targetState);
  log.info(`completed lifecycle hook ${WARM_POOL_HOOK} of ${group} (target state: ${targetState})`);
  return true;
}
