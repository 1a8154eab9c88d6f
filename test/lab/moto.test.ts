import { EC2Client, RunInstancesCommand, TerminateInstancesCommand } from "@aws-sdk/client-ec2";
import { CreateHostedZoneCommand, ListResourceRecordSetsCommand, Route53Client } from "@aws-sdk/client-route-53";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { startSandbox } from "../support/sandbox.ts";
import { startMoto } from "./support/moto.ts";

// moto is no judge of simultaneous writes: it accepts a stale DELETE. It also refuses a set that it has held
// before. So the instances here start one by one, and the record never returns to an earlier state.
t.test("protokube keeps the record in moto's Route53, with moto's EC2", async (t) => {
  const [endpoint, sandbox] = [await startMoto(t), await startSandbox(t)];
  const settings = {
    endpoint,
    region: sandbox.cloud.region,
    credentials: { accessKeyId: "test", secretAccessKey: "test" },
  };
  const [route53, ec2] = [new Route53Client(settings), new EC2Client(settings)];
  const create = (Name) => route53.send(new CreateHostedZoneCommand({ Name, CallerReference: Name }));
  for (let filler = 0; filler < 105; filler++) await create(`zone-${filler}.test`);
  const HostedZoneId = (await create("example.com")).HostedZone.Id;
  const holds = async (...masters) => {
    const { ResourceRecordSets } = await route53.send(new ListResourceRecordSetsCommand({ HostedZoneId }));
    const values = ResourceRecordSets.filter(({ Type }) => Type === "A").flatMap((set) =>
      set.ResourceRecords.map(({ Value }) => Value),
    );
    return String(values.sort()) === String(masters.map(({ address }) => address).sort());
  };

  const masters = [];
  const subnet = (await sandbox.addWorker()).address.replace(/\d+$/, "");
  for (const host of [101, 102, 103]) {
    const Tags = [
      { Key: "KubernetesCluster", Value: sandbox.cluster },
      { Key: "k8s.io/role/master", Value: "1" },
    ];
    const launch = {
      ImageId: "ami-12c6146b",
      MinCount: 1,
      MaxCount: 1,
      PrivateIpAddress: subnet + host,
      TagSpecifications: [{ ResourceType: "instance", Tags }],
    };
    const { Instances } = await ec2.send(new RunInstancesCommand(launch));
    const master = await sandbox.addControlPlane({ id: Instances[0].InstanceId, ipv4: subnet + host });
    Object.assign(master.env, { AWS_ENDPOINT_URL_ROUTE_53: endpoint, AWS_ENDPOINT_URL_EC2: endpoint });
    masters.push(master);
    master.protokube("--dns-update-interval=0.5", "--resync-interval=1");
    await t.resolves(
      until(() => holds(...masters), 60_000),
      `${masters.length} listed`,
    );
  }
  const [first, second, third] = masters;
  await first.runs[0].waitForLog("INSYNC");
  await second.controller.stop();
  await t.resolves(
    until(() => holds(first, third)),
    "a sick controller leaves",
  );
  await second.terminate();
  await first.terminate();
  await ec2.send(new TerminateInstancesCommand({ InstanceIds: [first.id] }));
  await t.resolves(
    until(() => holds(third)),
    "a terminated instance is removed",
  );
  t.same(sandbox.aws.calls, []);
});
