import { UNRESOLVED } from "@nodeboot/aws/unknown";
import type { ImageFamily } from "../model.ts";

/** As EKS names its image types, images and SSM parameters, and Karpenter its families. */
const FAMILIES: readonly [ImageFamily, RegExp][] = [
  ["Amazon Linux 2023", /^al2023(_|$)|\/amazon-linux-2023\/|amazon-eks-node-al2023-/i],
  ["Amazon Linux 2", /^al2(_|$)|\/amazon-linux-2(-gpu|-arm64)?\/|amazon-eks-(gpu-|arm64-)?node-1\./i],
  ["Bottlerocket", /bottlerocket/i],
  ["Windows", /windows/i],
];

export function familyNamedBy(text: string): ImageFamily | undefined {
  // The address of a value that is not known may hold any word.
  return text.includes(UNRESOLVED) ? undefined : FAMILIES.find(([, pattern]) => pattern.test(text))?.[0];
}

/** The accounts of Canonical, Debian, Amazon, Red Hat, Rocky and Flatcar, and the aliases that kOps has for them. */
const MAKERS =
  /^(099720109477|136693071363|137112412989|309956199498|792107900819|075585003325|amazon(\.com)?|debian\d*|flatcar|redhat(\.com)?|rocky(linux)?|ubuntu)\/|\/aws\/service\//;

/** Whether an image has our nodeup. Undefined for an id, or a name that does not say. */
export function hasOurNodeup(image: string): boolean | undefined {
  const role = /(?:^|\/)nodeboot-(any|worker|control-plane)-/.exec(image)?.[1];
  if (role) return role !== "control-plane";
  return MAKERS.test(image) ? false : undefined;
}
