import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { EC2, paginateDescribeInstances } from "@aws-sdk/client-ec2";
import t from "tap";
import { startCluster } from "../../../test/support/sandbox.ts";
import { networkInterface } from "../src/index.ts";
import { as } from "./clients.ts";

t.test("DescribeInstances filters, pages and lags", async (t) => {
  const { sandbox, master } = await startCluster(t);
  const old = await sandbox.addControlPlane({ oldTags: true, ipv6: "2001:db8::7" });
  old.instance.interfaces.push(networkInterface(["10.9.9.9"]));
  const late = await sandbox.addControlPlane({ hidden: true });
  const client = new EC2(as(sandbox, master));
  sandbox.aws.ec2.instancesPerPage = 1;
  const list = async (filters) => {
    const Filters = Object.entries(filters).map(([Name, value]) => ({ Name, Values: [value] }));
    const found = [];
    for await (const page of paginateDescribeInstances({ client }, { Filters })) {
      found.push(...page.Reservations.flatMap(({ Instances }) => Instances));
    }
    return found;
  };
  const masters = await list({ "tag-key": "k8s.io/role/master", "tag:KubernetesCluster": "sandbox.*" });
  t.same(
    masters.map(({ InstanceId }) => InstanceId),
    [master.id, old.id],
  );
  t.match(masters[1], {
    PrivateIpAddress: old.address,
    Ipv6Address: "2001:db8::7",
    NetworkInterfaces: [
      { Attachment: { DeviceIndex: 1 }, PrivateIpAddress: "10.9.9.9" },
      { Attachment: { DeviceIndex: 0 } },
    ],
  });
  t.equal((await list({ "tag-key": "k8s.io/role/control-plane" })).length, 1);
  await old.terminate();
  t.match(await list({ "instance-state-name": "terminated" }), [{ InstanceId: old.id, PrivateIpAddress: undefined }]);
  await t.rejects(list({ colour: "red" }), { name: "InvalidParameterValue" });
  await t.rejects(client.describeInstances({ InstanceIds: [late.id] }), { name: "InvalidInstanceID.NotFound" });
  sandbox.masterRole.deny("ec2:DescribeInstances");
  await t.rejects(list({}), { name: "UnauthorizedOperation", message: /perform: ec2:DescribeInstances because/ });
});

t.test("instance types and IPv6 prefixes", async (t) => {
  const { sandbox, worker } = await startCluster(t);
  const client = new EC2(as(sandbox, worker));
  t.match((await client.describeInstanceTypes({ InstanceTypes: ["g4dn.xlarge"] })).InstanceTypes, [
    {
      NetworkInfo: { MaximumNetworkInterfaces: 3, Ipv4AddressesPerInterface: 10 },
      GpuInfo: { Gpus: [{ Manufacturer: "NVIDIA" }] },
    },
  ]);
  const [primary] = worker.instance.interfaces;
  const reply = await client.assignIpv6Addresses({ NetworkInterfaceId: primary.id, Ipv6PrefixCount: 1 });
  t.same([reply.AssignedIpv6Prefixes, primary.ipv6Prefixes], [["2001:db8:0:1:1::/80"], ["2001:db8:0:1:1::/80"]]);
});

t.test("a lifecycle action completes once", async (t) => {
  const { sandbox, worker } = await startCluster(t, {}, { group: "warm", lifecycleHook: "kops-warmpool" });
  const client = new AutoScaling(as(sandbox, worker));
  const hook = { AutoScalingGroupName: "warm.sandbox.example.com", LifecycleHookName: "kops-warmpool" };
  t.match((await client.describeLifecycleHooks(hook)).LifecycleHooks, [hook]);
  const complete = () =>
    client.completeLifecycleAction({ ...hook, InstanceId: worker.id, LifecycleActionResult: "CONTINUE" });
  await complete();
  t.match(sandbox.aws.autoScaling.completed, [{ instance: worker.id, result: "CONTINUE" }]);
  await t.rejects(complete(), { name: "ValidationError", message: /No active Lifecycle Action/ });
});
