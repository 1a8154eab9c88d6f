export {
  AssignIpv6AddressesCommand,
  DescribeInstancesCommand,
  DescribeInstanceTypesCommand,
  EC2Client,
  paginateDescribeInstances,
} from "@aws-sdk/client-ec2";
