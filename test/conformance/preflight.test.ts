// Holds preflight against files that kOps itself wrote. SAMPLES and RECORDINGS name their folders.
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { configHash } from "@nodeboot/kops";
import t from "tap";
import { run, verdicts } from "../e2e/preflight/support.ts";

const { SAMPLES, RECORDINGS } = process.env;
const samples = readdirSync(SAMPLES).map((name) => `${SAMPLES}/${name}`);
const cases = ["cases", "cases-versions", "cases-next"].flatMap((set) =>
  readdirSync(`${RECORDINGS}/${set}`).map((name) => `${RECORDINGS}/${set}/${name}`),
);
t.ok(samples.length > 0 && cases.length > 0);

for (const sample of samples) t.match(await run({}, sample), { status: 0, stderr: /^$/ }, sample);
t.match(await run({}, ...samples), { status: 0, stderr: /^$/ }, "all of them together");

const template = readFileSync(`${SAMPLES}/privatecilium.cloudformation.json`, "utf8");
t.match(await run({ template: template.replace('"route53:ListHostedZones"', "") }), {
  status: 1,
  stdout: /^error IAM_ACTION_MISSING .*\n.* is not allowed route53:ListHostedZones\n[^]*^1 error,/m,
});

const output = `${SAMPLES}/../terraform-output`;
t.match(await run({}, output), { status: 0, stderr: /^$/ }, "kOps's Terraform output");
const copy = t.testdir();
cpSync(output, copy, { recursive: true });
const policy = `${copy}/data/${readdirSync(`${copy}/data`).find((name) => name.includes("policy_masters"))}`;
writeFileSync(policy, readFileSync(policy, "utf8").replace('"route53:ListHostedZones",', ""));
t.match(await run({}, copy), { status: 1, stdout: /not allowed route53:ListHostedZones/ }, "less one action");

// The conformance run shows that nodeup sets up each of these.
for (const folder of cases) {
  const read = (name) => readFileSync(`${folder}/${name}`, "utf8");
  const boot = read("kube_env.yaml").replace(/<<pki.*>>/, "-----BEGIN CERTIFICATE-----");
  const config = read("nodeupconfig.yaml");
  const hashed = boot.replace(/^NodeupConfigHash: .*/m, `NodeupConfigHash: ${configHash(config)}`);
  const launch = existsSync(`${folder}/user-data`) ? read("user-data").replace("<<kube_env.yaml>>", hashed) : hashed;
  t.match(await verdicts({ launch, config }, "--strict"), { length: 1, 0: /: set up by our nodeup/ }, folder);
}
