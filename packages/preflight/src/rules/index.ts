import type { Finding } from "../findings.ts";
import type { Model } from "../model.ts";
import { checkHashes, checkRefusals } from "./configs.ts";
import { checkExports } from "./exports.ts";
import { checkIam } from "./iam.ts";
import { checkHostNames, checkMetadata, checkTags } from "./instances.ts";
import { checkLabels } from "./labels.ts";
import { checkApiTargetGroups, checkCalico, checkHairpin, checkPorts } from "./network.ts";
import { checkRegions } from "./regions.ts";
import { checkRoleNames } from "./role-names.ts";
import { checkVolumes } from "./volumes.ts";

const RULES: readonly ((model: Model, zoneId: string | undefined) => Finding[])[] = [
  checkIam,
  checkPorts,
  checkCalico,
  checkApiTargetGroups,
  checkHairpin,
  checkMetadata,
  checkTags,
  checkHostNames,
  checkRegions,
  checkVolumes,
  checkRoleNames,
  checkExports,
  checkLabels,
  checkHashes,
  checkRefusals,
];
const ORDER: readonly Finding["severity"][] = ["error", "warning", "not checked"];

/** Errors first. Groups that share a role or a template would otherwise each repeat its findings. */
export function check(model: Model, zoneId: string | undefined): Finding[] {
  const findings = [...RULES.flatMap((rule) => rule(model, zoneId)), ...model.findings];
  const distinct = new Map(findings.map((finding) => [JSON.stringify(finding), finding]));
  const rank = ({ severity, file, path }: Finding): string => `${ORDER.indexOf(severity)} ${file} ${path}`;
  return [...distinct.values()].sort((a, b) => rank(a).localeCompare(rank(b), "en"));
}
