import { parseFlags } from "@nodeboot/daemon";
import { clustersOf, isControlPlane } from "@nodeboot/kops";
import t from "tap";
import { FLAGS, targetsOf } from "../src/settings.ts";

const parse = (...words) => parseFlags(FLAGS, words).values;

t.test("--zone takes kOps's rules", async (t) => {
  t.same(parse("--zone=Example.COM.").zone, { name: "example.com", id: undefined });
  t.same(parse("--zone=example.com/Z123").zone, { name: "example.com", id: "Z123" });
  t.same(parse("--zone=*/Z123", "--zone=*/*").zone, { name: undefined, id: "Z123" });
  t.same(parse("--zone=*//hostedzone/Z123").zone, { name: undefined, id: "Z123" });
  t.throws(() => parse("--zone=Z1ABCDEFGHIJ"), /write a zone id as \*\/Z1ABCDEFGHIJ/);
  t.throws(() => parse("--zone=*/Z1", "--zone=*/Z2"), /only one zone/);
  for (const bad of ["", "*/", "*/../Z1", "a b.com"]) t.throws(() => parse(`--zone=${bad}`), /expected example.com/);
});

t.test("--record names fall under the cluster", async (t) => {
  const settings = parse("--record=API.internal:443", "--record=extra.k.example.com.", "--record=api.internal:443");
  t.strictSame(targetsOf("k.example.com", settings), [
    { name: "kops-controller.internal.k.example.com", port: 3988, kind: "controller" },
    { name: "api.internal.k.example.com", port: 443, kind: "kops" },
    { name: "extra.k.example.com", port: 3988, kind: "further" },
  ]);
  t.throws(() => parse("--record=api:70000"), /port from 1 to 65535/);
  t.throws(() => parse("--record=api:https"), /DNS name/);
  t.throws(() => targetsOf("k.example.com", parse("--record=a:1", "--record=a:2")), /ports 1 and 2/);
  t.throws(() => targetsOf("k.example.com", parse("--zone=ample.com")), /outside --zone/);
});

t.test("tags name the cluster and the role in either spelling", async (t) => {
  const tags = (object) => new Map(Object.entries(object));
  t.strictSame(clustersOf(tags({ KubernetesCluster: "A.test" })), ["a.test"]);
  t.strictSame(clustersOf(tags({ "kubernetes.io/cluster/b": "shared", "kubernetes.io/cluster/a": "owned" })), ["a"]);
  t.strictSame(clustersOf(tags({ Name: "a" })), []);
  t.ok(isControlPlane(tags({ "k8s.io/role/master": "1" })));
  t.ok(isControlPlane(tags({ "k8s.io/role/control-plane": "1" })));
  t.notOk(isControlPlane(tags({ "k8s.io/role/node": "1" })));
});
