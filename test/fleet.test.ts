import t from "tap";
import { simulateFleet } from "./support/fleet.ts";

// The benchmark's fleet and controller at a fiftieth of their size, so the queue is as long.
const FLEET = { nodes: 100, capacity: 2, missing: "port", outageMs: 600_000 };

for (const overload of ["queue", "429", "403"]) {
  t.test(`a fleet joins sooner than kOps's after a 10-minute outage (overload: ${overload})`, async (t) => {
    const ours = await simulateFleet({ ...FLEET, overload, nodeup: "ours" });
    const kops = await simulateFleet({ ...FLEET, overload, nodeup: "kops" });
    t.equal(ours.joined, FLEET.nodes);
    t.ok(ours.mostJoinedS < kops.mostJoinedS / 3, `${ours.mostJoinedS} s against ${kops.mostJoinedS} s`);
    t.ok(ours.requestsPerNode < 6, `${ours.requestsPerNode} requests a node`);
  });
}

t.test("a scale-out with no outage does not bury a controller that queues everything", async (t) => {
  const { joined, requestsPerNode } = await simulateFleet({ ...FLEET, outageMs: 0, overload: "queue", nodeup: "ours" });
  t.equal(joined, FLEET.nodes);
  t.ok(requestsPerNode < 6, `${requestsPerNode} requests a node`);
});

t.test("under EC2's throttling, a scale-out has fewer requests refused than kOps's", async (t) => {
  const fleet = { nodes: 500, capacity: 2, missing: "port", outageMs: 0, overload: "403" };
  const [ours, kops] = [
    await simulateFleet({ ...fleet, nodeup: "ours" }),
    await simulateFleet({ ...fleet, nodeup: "kops" }),
  ];
  t.ok(ours.refused < kops.refused, `${ours.refused} against ${kops.refused}`);
  t.ok(ours.mostJoinedS < kops.mostJoinedS * 1.03, `${ours.mostJoinedS} s against ${kops.mostJoinedS} s`);
});
