import t from "tap";
import { formatDuration, parseDuration } from "@nodeboot/daemon";

t.test("reads Go's durations and nothing else", async (t) => {
  t.same(["1h30m", "1.5s", "250ms", "0", "-2m"].map(parseDuration), [5_400_000, 1500, 250, 0, -120_000]);
  for (const text of ["", "10", "5 m", "1d", "m", "1m30"]) t.equal(parseDuration(text), undefined, text);
});

t.test("prints as Go does", async (t) => {
  t.same([250, 1500, 592_000, 7_200_000, 59_600].map(formatDuration), ["250ms", "1.5s", "9m52s", "2h0m0s", "1m0s"]);
});
