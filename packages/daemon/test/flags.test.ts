import { flag, parseFlags } from "@nodeboot/daemon";
import t from "tap";

const FLAGS = {
  conf: flag.text("F", ""),
  dryrun: flag.switch(""),
  record: flag.list("N", ""),
  wait: flag.duration("5", ""),
};

t.test("flags parse as Go's do", async (t) => {
  t.same(
    parseFlags(FLAGS, ["status", "-conf", "-x=1", "--dryrun", "-record=a", "--record", "b", "--wait=1m", "--", "-y"]),
    {
      values: { conf: "-x=1", dryrun: true, record: ["a", "b"], wait: 60_000 },
      operands: ["status", "-y"],
    },
  );
  t.match(parseFlags(FLAGS, ["--dryrun=False", "--logtostderr", "--stderrthreshold", "INFO"]).values, {
    dryrun: false,
    wait: 5000,
  });
});

t.test("a wrong flag is named", async (t) => {
  for (const word of ["--constructor", "--conf", "--dryrun=maybe", "--wait=0", "--wait=soon"]) {
    t.throws(() => parseFlags(FLAGS, [word]), { code: "USAGE", retryable: false, message: word.split("=")[0] });
  }
});
