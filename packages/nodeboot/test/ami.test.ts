import { VERSION } from "@nodeboot/daemon";
import t from "tap";
import { describeAmi } from "../src/images/ami.ts";
import { judge } from "../src/images/report.ts";

const AMAZON = "137112412989";
const OURS = "nodeboot-any-ubuntu-24.04-amd64-20270104-081500-0a1b2c3d";
const describe = (Name, more = {}) =>
  describeAmi({ ImageId: "ami-1", Architecture: "x86_64", OwnerId: AMAZON, Name, ...more }, "eu-west-1", undefined);

t.test("only a distribution's plain image gives way to its latest one", async (t) => {
  t.equal(describe("al2023-ami-2023.9.20251208.0-kernel-6.12-x86_64").source, undefined);
  const own = { region: "eu-west-1", id: "ami-1" };
  t.has(describe("al2023-ami-2023.9.20251208.0-kernel-6.1-x86_64").source, own, "another kernel");
  t.has(describe("al2023-ami-2023.9.20251208.0-kernel-6.12-x86_64", { OwnerId: "1" }).source, own, "another owner");
});

t.test("a copy of our image remembers the base that it was baked on", async (t) => {
  const Description = "nodeboot version=0.2.0 contents=abc source=us-east-1/ami-2";
  t.has(describe(OURS, { Description }), {
    distribution: "ubuntu-24.04",
    source: { region: "us-east-1", id: "ami-2" },
  });
});

t.test(
  "an image is current only if it says that it has these contents, and this nodeboot or a later one",
  async (t) => {
    const stateOf = (Description, name = OURS) =>
      judge({ ami: describe(name, { Description }), needs: { contents: "abc" } }).state;
    for (const version of [VERSION, "10.0.0"]) t.equal(stateOf(`nodeboot version=${version} contents=abc`), "current");
    for (const version of ["0.1.0", `${VERSION}-rc.1`])
      t.equal(stateOf(`nodeboot version=${version} contents=abc`), "stale");
    for (const text of ["", `nodeboot version=${VERSION}`, `nodeboot version=${VERSION} contents=abd`])
      t.equal(stateOf(text), "stale");
  },
);

t.test("an image that is not adopted says only what its name shows", async (t) => {
  const verdictOn = (name) => judge({ ami: describe(name, { Description: `nodeboot version=${VERSION}` }), needs: {} });
  t.match(verdictOn(OURS.replace("any", "control-plane")), { state: "not-adopted", reason: /has protokube alone/ });
  t.match(verdictOn(`hardened-${OURS}`), { state: "not-adopted", reason: /the name of a nodeboot image/ });
});
