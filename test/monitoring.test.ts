import { readFileSync, writeFileSync } from "node:fs";
import t from "tap";
import { parse } from "yaml";

const path = (name) => new URL(`../${name}`, import.meta.url);
const read = (name) => readFileSync(path(name), "utf8");
const HEADER = `# alerts.yaml for the Prometheus Operator. Edit that file; test/monitoring.test.ts writes this one.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeboot
spec:
`;

t.test("the PrometheusRule holds the rules of alerts.yaml", async (t) => {
  const wanted = HEADER + read("monitoring/alerts.yaml").replace(/^(?=.)/gm, "  ");
  if (process.env.UPDATE_GOLDEN) writeFileSync(path("monitoring/prometheus-rule.yaml"), wanted);
  t.equal(read("monitoring/prometheus-rule.yaml"), wanted, "run this with UPDATE_GOLDEN=1 after a change");
});

t.test("each alert links to its own heading, and has a case", async (t) => {
  for (const { alert, annotations } of parse(read("monitoring/alerts.yaml")).groups.flatMap(({ rules }) => rules)) {
    const [page, anchor] = annotations.runbook_url.split("#");
    t.equal(anchor, alert.toLowerCase());
    t.match(read(page), `\n### ${alert}\n`);
    t.match(read("monitoring/alerts.test.yaml"), `- alertname: ${alert}\n`);
  }
});

t.test("every query of the dashboard keeps to the chosen cluster", async (t) => {
  const queries = JSON.parse(read("monitoring/dashboard.json")).panels.flatMap(({ targets }) => targets);
  t.same(
    queries.filter(({ expr }) => /\b(nodeup|protokube)_\w+\b(?!\{cluster=~"\$cluster")/.test(expr)),
    [],
  );
});
