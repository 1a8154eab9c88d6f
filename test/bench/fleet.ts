import { simulateFleet } from "../support/fleet.ts";
import { report } from "./report.ts";

/** Three controllers serve 150 requests a second each, and queue the rest. EC2 allows them 20, and the rest get 403. */
const LIMITS = [
  [450, "queue"],
  [20, "403"],
];
/** Fleet and controller shrink alike, so the queue is as long and the run takes a minute. */
const SHRUNK = 10;
const SCENES = [
  ["no outage", { missing: "port", outageMs: 0 }],
  ["port missing", { missing: "port", outageMs: 600_000 }],
  ["name missing", { missing: "name", outageMs: 600_000 }],
];

const describe = ({ mostJoinedS, refused, repeated }) =>
  `${Math.round(mostJoinedS)} s, ${refused * SHRUNK} refused, ${repeated * SHRUNK} served in vain`;

export async function benchFleet() {
  // Millions of refused dials, each an error, would spend their time on stack traces.
  Error.stackTraceLimit = 0;
  for (const [capacity, overload] of LIMITS) {
    for (const [name, scene] of SCENES) {
      const fleet = { nodes: 5000 / SHRUNK, capacity: capacity / SHRUNK, overload, ...scene };
      const [ours, kops] = [
        await simulateFleet({ ...fleet, nodeup: "ours" }),
        await simulateFleet({ ...fleet, nodeup: "kops" }),
      ];
      const met = Math.round(ours.mostJoinedS) <= Math.round(kops.mostJoinedS) && ours.refused <= kops.refused;
      report(
        `Fleet at ${capacity} a second, ${name}`,
        describe(ours),
        `kOps: ${describe(kops)}`,
        "no later, and no more refused",
        met,
      );
    }
  }
}
