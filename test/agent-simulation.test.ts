import t from "tap";
import { testHistories } from "./simulation/report.ts";

t.test("whatever befalls the agent, the machine ends whole and status is true", (t) => testHistories(t, 1, 200));
