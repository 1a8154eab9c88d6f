import {
  type BootConfig,
  bootRefusals,
  configRefusals,
  formatProblem,
  INSTANCE_GROUP_TAG,
  isIpv6Only,
  type Parsed,
  tellRelease,
  versionInUserData,
} from "@nodeboot/kops";
import { error, type Finding, notChecked, warning } from "../findings.ts";
import type { Model, Place, ServedConfig } from "../model.ts";

interface Boot {
  readonly at: Place;
  readonly boot: BootConfig;
}

function bootsIn({ userData }: Model): Boot[] {
  return userData.flatMap(({ at, boot }) => (boot !== "unread" && boot?.ok ? { at, boot: boot.value } : []));
}

export function checkHashes(model: Model): Finding[] {
  const [boots, { configs }] = [bootsIn(model), model];
  const matches = ({ boot }: Boot, { hashes }: ServedConfig): boolean => hashes.includes(boot.NodeupConfigHash);
  const spare = configs.filter((config) => !boots.some((boot) => matches(boot, config)));
  const unmatched = boots.filter((boot) => !configs.some((config) => matches(boot, config)));
  const isOnlyPair = boots.length === 1 && configs.length === 1;
  const findings = unmatched.map(({ at, boot }) => {
    const meant = configs.filter((config) => isOnlyPair || isMeantFor(boot, config, spare.includes(config)));
    if (meant.length === 0)
      return notChecked("CONFIG_HASH_MISMATCH", at, "its nodeupconfig.yaml is not among these files");
    const actual = meant.map(({ at, hashes }) => `${at.file} hashes to ${hashes[0]}`).join(", and ");
    return error("CONFIG_HASH_MISMATCH", at, `NodeupConfigHash is ${boot.NodeupConfigHash}, but ${actual}`);
  });
  const alone = spare.filter((config) => !isOnlyPair && !unmatched.some(({ boot }) => isMeantFor(boot, config, true)));
  return [
    ...findings,
    ...alone.map(({ at }) => notChecked("CONFIG_HASH_MISMATCH", at, "its user data is not among these files")),
  ];
}

/** A config that names no instance group is taken for any user data's, unless another's hash has claimed it. */
function isMeantFor(boot: BootConfig, { config }: ServedConfig, isSpare: boolean): boolean {
  if (!config.ok) return false;
  const group = config.value.KubeletConfig.nodeLabels?.[INSTANCE_GROUP_TAG];
  const sameCluster = (boot.ClusterName ?? config.value.ClusterName) === config.value.ClusterName;
  return sameCluster && (group === undefined ? isSpare : group === boot.InstanceGroupName);
}

export function checkRefusals(model: Model): Finding[] {
  const refusal = (at: Place, what: string): Finding => error("CONFIG_REFUSED", at, `nodeup does not support ${what}`);
  return [
    ...model.refused.map(({ at, what }) => refusal(at, what)),
    ...model.userData.flatMap(({ at, boot }) => {
      if (boot === "unread")
        return notChecked("CONFIG_REFUSED", at, "its boot config is not resolved, or not written as kOps writes it");
      return boot ? problemsOf(boot, at, "in its boot config, ") : [];
    }),
    ...bootsIn(model).flatMap(({ at, boot }) => bootRefusals(boot).map((what) => refusal(at, what))),
    ...model.configs.flatMap(({ at, config, hashes }) => {
      const findings = problemsOf(config, at, "");
      if (!config.ok) return findings;
      findings.push(...configRefusals(config.value).map((what) => refusal(at, what)));
      const versions = model.userData.flatMap(({ parsed }) =>
        hashes.map((hash) => parsed && versionInUserData(parsed, hash)),
      );
      const told = tellRelease(config.value, { userData: versions.find(Boolean) });
      if ("refusal" in told) {
        const isAlone = !bootsIn(model).some(({ boot }) => hashes.includes(boot.NodeupConfigHash));
        findings.push(
          isAlone
            ? notChecked("CONFIG_REFUSED", at, `its release of kOps takes its user data to tell: ${told.refusal}`)
            : error("CONFIG_REFUSED", at, `nodeup cannot tell the release: ${told.refusal}`),
        );
      }
      if (config.value.useIPBasedNodeNames && isIpv6Only(config.value.Networking)) {
        const place = { ...at, path: "useIPBasedNodeNames" };
        findings.push(
          error("HOSTNAME_TYPE_INVALID", place, "nodes are named after IPv4 addresses in an IPv6-only cluster", {
            fix: "turn it off",
          }),
        );
      }
      return findings;
    }),
  ];
}

function problemsOf(parsed: Parsed<unknown>, at: Place, prefix: string): Finding[] {
  return (parsed.ok ? parsed.warnings : parsed.problems).flatMap((problem) => {
    const [place, message] = [prefix ? at : { ...at, path: problem.path }, prefix + formatProblem(problem)];
    if (problem.severity === "error") return error("CONFIG_REFUSED", place, message);
    const advice = {
      consequence: "a baked image takes this for a newer kOps, and hands the node to kOps's own nodeup",
      fix: "upgrade nodeboot",
    };
    return problem.unknownKey ? warning("CONFIG_REFUSED", place, message, advice) : [];
  });
}
