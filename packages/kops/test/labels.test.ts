import t from "tap";
import { judgeNodeLabel, sortNodeLabels } from "../src/index.ts";

t.test("a key is judged as kubelet judges it", async (t) => {
  const keys = {
    permitted: [
      "team",
      "a.io/b",
      "notk8s.io/x",
      "node.kubernetes.io/x",
      "a.kubelet.kubernetes.io/x",
      "kubernetes.io/os",
    ],
    restricted: ["kubernetes.io/role", "kops.k8s.io/x", "node-restriction.kubernetes.io/x", "xnode.kubernetes.io/x"],
    invalid: ["", "/a", "a/", "a/b/c", "A.io/b", "a..io/b", "a b", "-a", "a,b", "a\n", "a".repeat(64)],
  };
  for (const [status, list] of Object.entries(keys))
    for (const key of list) t.equal(judgeNodeLabel(key).status, status, key);
});

t.test("another spelling is offered only where it means the same", async (t) => {
  t.equal(judgeNodeLabel("kubernetes.io/lifecycle").permittedSpelling, "node.kubernetes.io/lifecycle");
  t.equal(judgeNodeLabel("node-role.kubernetes.io/node").permittedSpelling, undefined);
});

t.test("a value cannot add a label", async (t) => {
  t.strictSame(sortNodeLabels({ a: "", b: "x,kubernetes.io/role=y", "k8s.io/c": "z" }), {
    permitted: { a: "" },
    restricted: ["k8s.io/c"],
    invalid: ["b"],
  });
});
