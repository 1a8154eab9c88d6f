import t from "tap";
import { prepareSimulation } from "../simulation/history.ts";
import { testHistories } from "../simulation/report.ts";

const HISTORIES = Number(process.env.NODEBOOT_SOAK_HISTORIES ?? 2000);

t.setTimeout(1_200_000);
await testHistories(t, await prepareSimulation(), 1001, HISTORIES);
