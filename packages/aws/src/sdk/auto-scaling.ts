export {
  AutoScalingClient,
  CompleteLifecycleActionCommand,
  DescribeLifecycleHooksCommand,
} from "@aws-sdk/client-auto-scaling";
