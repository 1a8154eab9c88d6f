import type { Contribution, PlanInput } from "../builder.ts";
import { usesApt } from "../distribution.ts";
import { layoutOf } from "../layout.ts";
import { LATE_PACKAGES_TASK, linesFile, unit } from "../make-task.ts";

const AMAZON_TIME_SYNC = "169.254.169.123";

const CHRONY_CONFIG = [
  `pool ${AMAZON_TIME_SYNC} prefer iburst`,
  "makestep 1.0 3",
  "maxupdateskew 100.0",
  "rtcsync",
  "leapsectz right/UTC",
  "driftfile /var/lib/chrony/drift",
  "logdir /var/log/chrony",
];

export function timeSync({ config, facts }: PlanInput): Contribution {
  if (config.NTPUnmanaged || layoutOf(facts.distribution).immutable) return {};
  const [path, service] = usesApt(facts.distribution)
    ? ["/etc/chrony/chrony.conf", "chrony.service"]
    : ["/etc/chrony.conf", "chronyd.service"];
  const settings = linesFile(path, CHRONY_CONFIG, { after: [LATE_PACKAGES_TASK] });
  return { latePackages: ["chrony"], tasks: [settings, unit(service, { inputs: [settings] })] };
}
