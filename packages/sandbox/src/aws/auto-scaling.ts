import type { Cloud } from "../cloud/cloud.ts";
import { AwsError, listParam, type Operation, type Xml } from "./protocol.ts";

type Params = Operation["params"];

export const GROUP_TAG = "aws:autoscaling:groupName";

const invalid = (message: string): AwsError => new AwsError(400, "ValidationError", message);

export class AutoScaling {
  /** The names of each group's launch hooks, by group name. */
  readonly groups = new Map<string, string[]>();
  readonly completed: { at: number; instance: string; hook: string; result: string }[] = [];
  readonly #cloud: Cloud;

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  recognise(params: Params): Operation | undefined {
    const action = params.Action;
    switch (action) {
      case "DescribeLifecycleHooks":
        return { action, params, run: () => ({ DescribeLifecycleHooksResult: this.#describeHooks(params) }) };
      case "CompleteLifecycleAction":
        return { action, params, run: () => ({ CompleteLifecycleActionResult: this.#complete(params) }) };
      default:
        return undefined;
    }
  }

  #hooksOf({ AutoScalingGroupName: group = "" }: Params): string[] {
    const hooks = this.groups.get(group);
    if (!hooks) throw invalid(`Group ${group} not found`);
    return hooks;
  }

  #describeHooks(params: Params): Xml {
    const asked = listParam(params, "LifecycleHookNames.member");
    const member = this.#hooksOf(params)
      .filter((name) => asked.length === 0 || asked.includes(name))
      .map((name) => ({
        LifecycleHookName: name,
        AutoScalingGroupName: params.AutoScalingGroupName,
        LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING",
        HeartbeatTimeout: 600,
        DefaultResult: "ABANDON",
      }));
    return { LifecycleHooks: { member } };
  }

  #complete(params: Params): Xml {
    const { InstanceId: id = "", LifecycleHookName: hook = "", LifecycleActionResult: result } = params;
    if (result !== "CONTINUE" && result !== "ABANDON") {
      throw invalid("Valid requests must contain a LifecycleActionResult of CONTINUE or ABANDON");
    }
    const instance = this.#cloud.instances.get(id);
    const known = this.#hooksOf(params).includes(hook) && instance?.tags[GROUP_TAG] === params.AutoScalingGroupName;
    if (!known || !instance?.pendingHooks.delete(hook)) {
      throw invalid(`No active Lifecycle Action found with instance ID ${id}`);
    }
    this.completed.push({ at: this.#cloud.clock.now(), instance: id, hook, result });
    return {};
  }
}
