import { simulateFleet } from "../support/fleet.ts";
import { report } from "./report.ts";

const FLEET = { nodes: 5000, capacity: 100, outageMs: 600_000 };

const describe = ({ mostJoinedS, peakPerSecond, laterPeakPerSecond, requestsPerNode }) =>
  `${Math.round(mostJoinedS)} s; peak ${peakPerSecond}/s, later ${laterPeakPerSecond}/s; ${requestsPerNode.toFixed(1)} a node`;

export async function benchFleet() {
  // Millions of refused dials, each an error, would spend their time on stack traces.
  Error.stackTraceLimit = 0;
  for (const missing of ["port", "name"]) {
    for (const overload of ["queue", "429", "403"]) {
      const ours = await simulateFleet({ ...FLEET, missing, overload, nodeup: "ours" });
      const kops = await simulateFleet({ ...FLEET, missing, overload, nodeup: "kops" });
      const measure = `Fleet, ${missing} missing, overload by ${overload}`;
      report(measure, describe(ours), `kOps: ${describe(kops)}`, "sooner", ours.mostJoinedS < kops.mostJoinedS);
    }
  }
}
