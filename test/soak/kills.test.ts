import assert from "node:assert/strict";
import { seededRandom } from "@nodeboot/sandbox";
import t from "tap";
import { learnRightMachine } from "../support/right-machine.ts";
import { startCluster } from "../support/sandbox.ts";

const KILLS = Number(process.env.NODEBOOT_SOAK_KILLS ?? 200);
const LANES = 2;
/** Some machines are killed again while they recover. */
const AGAIN = 0.5;

t.setTimeout(1_200_000);
t.jobs = LANES;

for (let lane = 1; lane <= LANES; lane++) {
  t.test(`seed ${lane}: after each SIGKILL nothing is half-written, and the next run finishes`, async (t) => {
    t.setTimeout(1_200_000);
    const { worker } = await startCluster(t);
    const machine = await learnRightMachine(worker);
    const random = seededRandom(lane);

    /** False when the run was over before the signal arrived. */
    const killAtLine = async (line: number) => {
      const run = worker.nodeup("--v=2");
      run.child.stderr.on("data", () => run.stderr.split("\n").length > line && run.signal("SIGKILL"));
      const { signal, status, stderr } = await run.exited;
      assert(signal === "SIGKILL" || status === 0, stderr);
      machine.assertNothingHalfWritten();
      return signal === "SIGKILL";
    };

    for (let kills = 0; kills < KILLS / LANES;) {
      machine.reimage();
      const lines = [];
      do {
        lines.push(1 + Math.floor(random() * (machine.logLines - 1)));
        if (await killAtLine(lines.at(-1))) kills++;
      } while (random() < AGAIN && kills < KILLS / LANES);
      const { status, stderr } = await worker.nodeup("--retries=0").exited;
      assert.equal(status, 0, stderr);
      t.doesNotThrow(() => machine.assertRight(), `killed at lines ${lines.join(", ")}; ${kills} kills so far`);
    }
  });
}
