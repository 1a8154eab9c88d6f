import {
  bootRefusals,
  capabilitiesOf,
  type ConfigProblem,
  formatProblem,
  NEWEST_RELEASE,
  type Parsed,
  platformRefusals,
  type Release,
  releaseNamedBy,
  RELEASES,
  roleOf,
  tellRelease,
} from "@nodeboot/kops";
import { roleRefusals, distributionNamedBy } from "@nodeboot/plan";
import { type Advice, error, type Finding, notChecked, unproven, warning } from "../findings.ts";
import type { Draft, Model, ServedConfig } from "../model.ts";
import { groupBy, memoized } from "../multimap.ts";
import type { Place } from "../place.ts";
import { type Boot, bootsIn, factsAbout, groupsAt, isOnOtherCloud, kopsVersionOf, versionIn } from "./clusters.ts";
import {
  adviceOnUnknownKey,
  describeReleases,
  olderRelease,
  releasesFor,
  tooOld,
  unknownRelease,
  versionMismatch,
} from "./releases.ts";
import { refusal, type Trial, tryPlan } from "./trial.ts";

/** What nodeup refuses in a boot config, before it has asked for anything. */
export function checkBoots(model: Model): Finding[] {
  return [
    ...model.clusters.flatMap(({ name, cloud }) =>
      cloud
        ? refusal(
            { ...cloud.at, about: { cluster: name, groups: "all" } },
            `CloudProvider ${cloud.text} (only aws)`,
            true,
          )
        : [],
    ),
    ...model.refused.map(({ at, what }) => refusal(at, what)),
    ...model.userData.flatMap(({ at, boot, parsed }) => {
      if (boot === "unread")
        return notChecked("CONFIG_REFUSED", at, "its boot config is not resolved, or not written as kOps writes it");
      if (!boot) return [];
      const version = boot.ok ? versionIn({ at, boot: boot.value, parsed }) : undefined;
      return tooOld(at, version) ?? problemsOf(boot, () => at, adviceOnUnknownKey(version), "in its boot config, ");
    }),
    ...[...bootsIn(model), ...model.drafts.filter(({ onlyAt }) => !onlyAt)].flatMap(({ at, boot }) =>
      bootRefusals(boot).map((what) => refusal(at, what, platformRefusals(boot).includes(what))),
    ),
  ];
}

/** Has nodeup's own code plan each config, served or drafted, for a machine that does not exist yet. */
export function tryConfigs(model: Model, flag: Release | undefined): Trial[] {
  const versionOf = memoized((cluster: string | undefined) => kopsVersionOf(model, cluster));
  const drafted = model.drafts.map((draft) => {
    const trial = tryDraft(draft, flag, versionOf(draft.at.about?.cluster ?? draft.boot.ClusterName));
    return { ...trial, findings: trial.findings.filter(({ path }) => draft.onlyAt?.includes(path) ?? true) };
  });
  return [...tryServed(model, flag), ...drafted];
}

function groupKey(at: Place): string {
  return `${at.about?.cluster} ${groupsAt(at).join()}`;
}

/** Each group's user data with its config, and then the configs that no user data asks for. Groups may share one. */
function pairUp(configs: readonly ServedConfig[], boots: readonly Boot[]): [ServedConfig, Boot | undefined][] {
  const byHash = new Map(configs.flatMap((config) => config.hashes.map((hash) => [hash, config])));
  const byGroup = groupBy(configs, ({ at }) => groupKey(at));
  const pairs = boots.flatMap((launch): [ServedConfig, Boot][] => {
    const hash = launch.boot.NodeupConfigHash;
    const config = byGroup.get(groupKey(launch.at))?.find(({ hashes }) => hashes.includes(hash)) ?? byHash.get(hash);
    return config ? [[config, launch]] : [];
  });
  const used = new Set(pairs.map(([config]) => config));
  return [
    ...pairs,
    ...configs.filter((config) => !used.has(config)).map((config): [ServedConfig, undefined] => [config, undefined]),
  ];
}

function tryServed(model: Model, flag: Release | undefined): Trial[] {
  const served = model.configs.filter(({ at }) => !isOnOtherCloud(model, at.about?.cluster));
  const boots = bootsIn(model);
  const [only] = served.length === 1 && boots.length === 1 ? boots : [];
  const distributions = new Map(
    model.groups.flatMap(({ at, image = "" }) => {
      const distribution = distributionNamedBy(image);
      return distribution ? [[groupKey(at), distribution]] : [];
    }),
  );

  return pairUp(served, boots).map(([{ at: own, config }, launch]): Trial => {
    const cluster = config.ok ? config.value.ClusterName.toLowerCase() : launch?.at.about?.cluster;
    const at = { ...own, about: launch?.at.about ?? own.about ?? only?.at.about ?? { cluster, groups: [own.file] } };
    const named = launch && versionIn(launch);
    const version = named ?? factsAbout(model, cluster).find(({ kopsVersion }) => kopsVersion)?.kopsVersion;
    const kubernetes = config.ok ? config.value.KubernetesVersion : undefined;
    // An older release has other keys, and a finding for each would only hide the cause.
    const old = flag ? undefined : tooOld(at, version);
    if (old) return { at, findings: named ? [] : [old], assumed: [] };
    const placeOf = ({ path }: ConfigProblem): Place => ({ ...at, path: [at.path, path].filter(Boolean).join(" ") });
    const findings = problemsOf(config, placeOf, adviceOnUnknownKey(flag ?? version, kubernetes));
    if (!config.ok) return { at, findings, assumed: [] };
    const mismatch = flag && versionMismatch(flag, config.value.KubernetesVersion);
    if (mismatch)
      return { at, findings: [...findings, notChecked("CONFIG_REFUSED", at, mismatch)], assumed: [], doubt: mismatch };
    const told = tellRelease(config.value, { flag, userData: version });
    const doubt =
      "refusal" in told && !launch?.parsed && !version
        ? `its release of kOps takes its user data to tell: ${told.refusal}`
        : undefined;
    if (doubt) findings.push(notChecked("CONFIG_REFUSED", at, doubt));
    else if ("refusal" in told) findings.push(unknownRelease(at, told.refusal));
    const fitting = "name" in told ? told : tellRelease(config.value, {});
    const release = "name" in fitting ? fitting.name : (releasesFor(kubernetes ?? "")?.at(-1) ?? NEWEST_RELEASE);
    const distribution = distributions.get(groupKey(at));
    const trial = tryPlan({ at, config: config.value, boot: launch?.boot, release, distribution, placeOf: () => at });
    return { ...trial, findings: [...findings, ...trial.findings], doubt: doubt ?? trial.doubt };
  });
}

function tryDraft(draft: Draft, flag: Release | undefined, version: string | undefined): Trial {
  const { at, boot, config, hasCluster, distribution, places } = draft;
  const placeOf = (setting = ""): Place => nearest(setting, places) ?? at;
  // A manifest has older names for some keys, and kOps drops others.
  const findings = problemsOf(config, ({ path }) => placeOf(path), {}).map((finding) =>
    finding.severity === "warning" ? unproven(finding, `${finding.message} of the config that kOps serves`) : finding,
  );
  if (!config.ok) return { at, findings, assumed: [] };

  const { KubernetesVersion: kubernetes } = config.value;
  const possible = releasesFor(kubernetes) ?? RELEASES;
  const told = flag ? { name: flag } : version ? releaseNamedBy(version) : undefined;
  if (told && "refusal" in told) {
    const inferred = `Kubernetes ${kubernetes} takes a kOps after ${NEWEST_RELEASE}, and only ${RELEASES[0]} to ${NEWEST_RELEASE} are known`;
    findings.push(tooOld(at, version) ?? unknownRelease(at, version?.endsWith(".x") ? inferred : told.refusal));
  }
  if (!told && possible.length === 0) findings.push(olderRelease(at, `Kubernetes ${kubernetes} takes an older kOps`));
  const named = told && "name" in told ? told.name : undefined;
  const release = named ?? possible.at(-1) ?? (told && !tooOld(at, version) ? NEWEST_RELEASE : RELEASES[0]);
  const trial = tryPlan({ at, config: config.value, boot, release, distribution, placeOf, hasCluster });
  const fitting = possible.filter((name) => roleRefusals(roleOf(boot) ?? "Node", capabilitiesOf(name)).length === 0);
  const mismatch = versionMismatch(named, kubernetes);
  if (mismatch) findings.push(notChecked("CONFIG_REFUSED", at, mismatch));
  return {
    at,
    findings: [...findings, ...trial.findings],
    assumed: [...(told ? [] : [describeReleases(fitting)]), ...trial.assumed],
    doubt: hasCluster ? (mismatch ?? trial.doubt) : "its Cluster is not among these files",
  };
}

/** The place of that setting, or of the closest one that holds it. kOps ignores the case of keys. */
function nearest(setting: string, places: Draft["places"]): Place | undefined {
  const steps = (path: string): string => `${path.toLowerCase().replaceAll("[", ".[")}.`;
  const holders = places.filter(([path]) => steps(setting).startsWith(steps(path)));
  return holders.sort(([a], [b]) => a.length - b.length).at(-1)?.[1].at;
}

function problemsOf(
  parsed: Parsed<unknown>,
  placeOf: (problem: ConfigProblem) => Place,
  onUnknownKey: Advice,
  prefix = "",
): Finding[] {
  return (parsed.ok ? parsed.warnings : parsed.problems).flatMap((problem) => {
    const [place, message] = [placeOf(problem), prefix + formatProblem(problem)];
    if (problem.severity === "error") return error("CONFIG_REFUSED", place, message);
    return problem.unknownKey ? warning("CONFIG_REFUSED", place, message, onUnknownKey) : [];
  });
}
