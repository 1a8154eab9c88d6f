import t from "tap";
import { prepareSimulation, runHistory } from "./simulation/history.ts";
import { testHistories } from "./simulation/report.ts";

const simulation = await prepareSimulation();

t.test("whatever befalls the agent, the machine ends whole and status is true", (t) =>
  testHistories(t, simulation, 1, 200),
);

t.test("a seed gives the same history each time", async (t) => {
  for (const seed of [1, 2, 3, 4]) t.same(await runHistory(simulation, seed), await runHistory(simulation, seed));
});
