import { CreateLaunchTemplateCommand, CreateLaunchTemplateVersionCommand } from "@aws-sdk/client-ec2";
import { CreateBucketCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { stringify } from "yaml";
import { toYaml } from "../../../packages/sandbox/src/cluster/node-config.ts";
import type { Lab } from "./lab.ts";
import { AMIS, CREDENTIALS, REGION } from "./packer.ts";
import { userData } from "./user-data.ts";

const FOLDERS = { Node: "node", Master: "control-plane" };

/** Puts into moto what `kops update cluster` leaves of a cluster: its part of the state store, and launch templates. */
export async function storeCluster(lab: Lab, { moto, ec2In }, { bucket, name, region = REGION }) {
  const s3 = new S3Client({ endpoint: moto, region: REGION, credentials: CREDENTIALS });
  await s3.send(new CreateBucketCommand({ Bucket: bucket }));
  const put = (path, Body) => s3.send(new PutObjectCommand({ Bucket: bucket, Key: `${name}/${path}`, Body }));
  const spec = { cloudProvider: "aws", subnets: [{ name: "a", zone: `${region}a` }] };
  await put("config", stringify({ kind: "Cluster", metadata: { name }, spec }));
  await put("pki/private/kubernetes-ca/keyset.yaml", "a key");
  await put("secrets/dockerconfig", "a secret");
  await put("instancegroup/bastions", stringify({ kind: "InstanceGroup", spec: { role: "Bastion" } }));
  const templates = new Set<string>();

  /** Adds a group, or updates it. */
  async function group(group, { role = "Node", image = AMIS.debian[0], karpenter = false, edit = undefined } = {}) {
    const node =
      role === "Node"
        ? await lab.addWorker()
        : await lab.sandbox.addStoreNode({ role: "ControlPlane", controller: false });
    node.configure((config) => {
      Object.assign(config, { ClusterName: name, NTPUnmanaged: true, UpdatePolicy: "external" });
      edit?.(config);
    });
    const [folder, script] = [`igconfig/${FOLDERS[role]}/${group}`, userData(lab, node)];
    await put(`instancegroup/${group}`, stringify({ kind: "InstanceGroup", spec: { role, image } }));
    await put(`${folder}/nodeupconfig.yaml`, toYaml(node.config));
    if (karpenter) return put(`${folder}/nodeupscript.sh`, script);
    const LaunchTemplateName = `${group}${role === "Node" ? "" : ".masters"}.${name}`;
    const input = { LaunchTemplateName, LaunchTemplateData: { ImageId: image, UserData: btoa(script) } };
    const Command = templates.has(group) ? CreateLaunchTemplateVersionCommand : CreateLaunchTemplateCommand;
    templates.add(group);
    await ec2In(region).send(new Command(input));
  }
  return { group, put };
}
