import t from "tap";
import { withRecords } from "../src/apply/handlers/hosts.ts";

t.test("only our names change, and a second pass changes nothing", async (t) => {
  const [begin, end] = ["# Begin host entries managed by kops - do not edit", "# End host entries managed by kops"];
  const before = [
    "127.0.0.1 localhost # mine",
    begin,
    "10.0.0.9 api.k.test etcd.k.test",
    end,
    "10.1.1.1 later",
    "",
  ].join("\r\n");
  const records = { "api.k.test": ["10.0.0.2", "10.0.0.1"] };
  const after = withRecords(before, records);
  const block = ["10.0.0.1\tapi.k.test", "10.0.0.2\tapi.k.test", "10.0.0.9\tetcd.k.test"];
  t.same(after.split("\n"), ["127.0.0.1 localhost # mine", "10.1.1.1 later", "", begin, ...block, end, ""]);
  t.equal(withRecords(after, records), after);
});
