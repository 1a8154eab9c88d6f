import t from "tap";
import { testHistories } from "../simulation/report.ts";

const HISTORIES = Number(process.env.NODEBOOT_SOAK_HISTORIES ?? 2000);
const LANES = 2;
const EACH = Math.ceil(HISTORIES / LANES);

t.setTimeout(1_200_000);
await Promise.all(Array.from({ length: LANES }, (_, lane) => testHistories(t, 1001 + lane * EACH, EACH)));
