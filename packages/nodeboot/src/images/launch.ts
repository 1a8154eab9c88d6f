import type { DescribeImagesRequest, Image } from "@aws-sdk/client-ec2";
import { AwsError } from "@nodeboot/aws";
import { groupFolder, type Role } from "@nodeboot/kops";
import type { Aws, Ec2Api } from "./aws.ts";
import { MAKERS } from "./bases.ts";
import type { StoredCluster, StoredGroup } from "./store.ts";

const TEMPLATE_INFIX: Record<Role, string> = { Node: "", ControlPlane: ".masters", APIServer: ".apiservers" };
/** What kOps takes in place of these accounts' ids. */
const OWNER_ALIASES = new Map([
  ["ubuntu", MAKERS.ubuntu],
  ["debian", MAKERS.debian],
  ["debian11", MAKERS.debian],
  ["amazon", MAKERS.amzn],
  ["amazon.com", MAKERS.amzn],
]);

/** What a new instance of a group would get. */
export interface Launch {
  readonly ami: Image;
  readonly userData: Buffer;
}

export class LaunchReader {
  readonly #aws: Aws;
  readonly #signal: AbortSignal;
  readonly #amis = new Map<string, Promise<Image>>();

  constructor(aws: Aws, signal: AbortSignal) {
    this.#aws = aws;
    this.#signal = signal;
  }

  async read({ name: cluster, region, folder }: StoredCluster, { name, role, image }: StoredGroup): Promise<Launch> {
    const templateName = `${name}${TEMPLATE_INFIX[role]}.${cluster}`;
    const template = await this.#template(this.#aws.ec2In(region), templateName);
    if (template) return { ami: await this.#ami(region, template.image), userData: template.userData };
    // Karpenter makes its own launch templates, from this script.
    const userData = await folder.read(`${groupFolder(name, role)}/nodeupscript.sh`);
    if (!userData)
      throw new Error(`${region} has no launch template ${templateName}; is the cluster in another account?`);
    if (!image || image.startsWith("ssm:"))
      throw new Error("it has no launch template, so spec.image must be an image's id or name");
    return { ami: await this.#ami(region, image), userData };
  }

  async #template(ec2: Ec2Api, LaunchTemplateName: string): Promise<{ image: string; userData: Buffer } | undefined> {
    try {
      const input = { LaunchTemplateName, Versions: ["$Latest"] };
      const { LaunchTemplateVersions: [latest] = [] } = await ec2(
        "DescribeLaunchTemplateVersions",
        input,
        this.#signal,
      );
      const { ImageId, UserData = "" } = latest?.LaunchTemplateData ?? {};
      if (!ImageId) throw new Error(`the launch template ${LaunchTemplateName} names no image`);
      if (!ImageId.startsWith("ami-")) throw new Error(`its launch template has ${ImageId}, and not an image's id`);
      return { image: ImageId, userData: Buffer.from(UserData, "base64") };
    } catch (error) {
      if (error instanceof AwsError && error.awsCode === "InvalidLaunchTemplateName.NotFoundException")
        return undefined;
      throw error;
    }
  }

  #ami(region: string, image: string): Promise<Image> {
    const key = `${region} ${image}`;
    const ami = this.#amis.get(key) ?? this.#findAmi(region, image);
    this.#amis.set(key, ami);
    return ami;
  }

  async #findAmi(region: string, image: string): Promise<Image> {
    const request = { ...requestFor(image), IncludeDeprecated: true };
    const { Images = [] } = await this.#aws.ec2In(region)("DescribeImages", request, this.#signal);
    const newest = Images.sort((a, b) => (a.CreationDate ?? "").localeCompare(b.CreationDate ?? "")).at(-1);
    if (!newest) throw new Error(`its image ${image} is gone from ${region}, or is no longer shared with this account`);
    return newest;
  }
}

/** kOps takes an id, a name, or OWNER/NAME. */
function requestFor(image: string): DescribeImagesRequest {
  if (image.startsWith("ami-")) return { ImageIds: [image] };
  const [, owner = "self", name = image] = /^([^/]*)\/(.*)$/.exec(image) ?? [];
  return { Owners: [OWNER_ALIASES.get(owner) ?? owner], Filters: [{ Name: "name", Values: [name] }] };
}
