// Holds preflight against files that kOps itself wrote. SAMPLES and RECORDINGS name their folders.
import { readdirSync, readFileSync } from "node:fs";
import t from "tap";
import { finds, run } from "../e2e/preflight/support.ts";

const { SAMPLES, RECORDINGS } = process.env;
const samples = readdirSync(SAMPLES).map((name) => `${SAMPLES}/${name}`);
const cases = readdirSync(`${RECORDINGS}/cases`);
t.ok(samples.length > 0 && cases.length > 0);

for (const sample of samples) t.match(await run({}, sample), { status: 0, stderr: /^$/ }, sample);
t.match(await run({}, ...samples), { status: 0, stderr: /^$/ }, "all of them together");

const template = readFileSync(`${SAMPLES}/privatecilium.cloudformation.json`, "utf8");
t.match(await run({ template: template.replace('"route53:ListHostedZones"', "") }), {
  status: 1,
  stdout: /^error IAM_ACTION_MISSING .*\n.* is not allowed route53:ListHostedZones\n[^]*^1 error,/m,
});

for (const name of cases) {
  await finds(
    t,
    name,
    {},
    [],
    ...["kube_env.yaml", "nodeupconfig.yaml"].map((file) => `${RECORDINGS}/cases/${name}/${file}`),
  );
}
