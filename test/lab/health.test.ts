import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { ApiServer, until } from "@nodeboot/sandbox";
import t from "tap";
import { leaks, seedSecrets } from "../support/seeded-secrets.ts";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { stageProvisioning } from "./support/provision.ts";
import { NODEUP_UNIT, startLabCluster } from "./support/scenario.ts";
import { PROJECT, PROMETHEUS, run } from "./support/tools.ts";

const METRICS = "/run/nodeboot/metrics/nodeup/nodeup.prom";
const checkMetrics = (input) =>
  execFileSync(`${PROMETHEUS}/promtool`, ["check", "metrics"], { input, encoding: "utf8" });
t.jobs = 4;

async function bootWorker(t, edit) {
  const { lab, sandbox, worker } = await startLabCluster(t);
  seedSecrets(sandbox, worker);
  worker.configure(edit);
  const api = await new ApiServer(sandbox).start(lab.network.gateway, 443);
  t.teardown(() => api.stop());
  sandbox.zone.put({ name: api.name, type: "A", values: [api.host] });
  api.nodes.set(worker.id, {
    conditions: [{ type: "Ready", status: "True" }],
    nodeInfo: { kubeletVersion: api.version },
  });
  const root = await GuestRoot.create(lab, worker);
  const guest = await Container.boot(lab, root);
  await guest.sh(stageProvisioning(root, "worker"));
  await guest.reboot();
  root.write("/opt/kops/conf/kube_env.yaml", readFileSync(worker.conf));
  await guest.sh(`systemctl start --no-block ${NODEUP_UNIT}`);

  const onConsole = (pattern) => until(() => pattern.test(readFileSync(`${root.directory}.console`, "utf8")), 120_000);
  const verdicts = () =>
    Promise.all(
      ["status", "doctor"].map(async (command) => {
        const { status, stdout } = await guest.attempt(`nodeup ${command} --output=json`);
        const { firstBroken, checks } = JSON.parse(stdout);
        return { status, firstBroken, ...checks.find(({ link }) => link === firstBroken) };
      }),
    );
  const assertNamed = async (t, link, code, words, quoted = "") => {
    await onConsole(new RegExp(`nodeup: .*${words}.*code=${code} next:`));
    await guest.until(`grep -F 'nodeup_fault{link="${link}",code="${code}"} 1' ${METRICS}`);
    await guest.until(`systemctl show -P StatusText ${NODEUP_UNIT} | grep '${words}'`);
    t.match(await guest.journal("-t nodeup -p warning"), new RegExp(`${words}.*code=${code}`));
    t.match(
      await verdicts(),
      Array(2).fill({ status: 1, firstBroken: link, code, evidence: new RegExp(words + quoted) }),
    );
    t.equal(checkMetrics((await guest.sh(`cat ${METRICS}`)) + "\n"), "");
  };
  const assertHealthy = async (t, words) => {
    await onConsole(new RegExp(`nodeup: \\S+ state=.* ${words}`));
    await guest.until(
      `grep -x 'nodeup_healthy 1' ${METRICS} && ! systemctl show -P StatusText ${NODEUP_UNIT} | grep fault`,
    );
    t.match(await verdicts(), [{ status: 0 }, { status: 0 }]);
  };
  const breakAndFix = async (t, { link, code, words, quoted, strike, fix }) => {
    await guest.until(`grep -x 'nodeup_node_ready 1' ${METRICS}`);
    await guest.sh(strike);
    await assertNamed(t, link, code, words, quoted);
    await guest.sh(fix);
    await assertHealthy(t, `the fault in ${link} has ended`);
  };
  return { sandbox, worker, root, guest, assertNamed, assertHealthy, breakAndFix };
}

const crashLoop = (unit, command) => {
  const dropIn = `/run/systemd/system/${unit}.service.d/break.conf`;
  const restart = `systemctl daemon-reload; systemctl restart --no-block ${unit}`;
  // The agent quotes only lines that carry the name of the unit's own program.
  const strike = `install -D /dev/stdin ${dropIn} <<'E'\n[Service]\nSyslogIdentifier=${unit}\nExecStart=\nExecStart=/bin/sh -c "${command}; exit 1"\nE\n${restart}`;
  return { link: unit, code: `${unit.toUpperCase()}_NOT_RUNNING`, strike, fix: `rm ${dropIn}; ${restart}` };
};

t.test("a crash loop", async (t) => {
  const { breakAndFix } = await bootWorker(t);
  await t.test("of kubelet, which is active most of the time", (t) =>
    breakAndFix(t, {
      ...crashLoop("kubelet", "echo command failed: unknown flag; sleep 4"),
      words: "fail.*restarted.*unknown flag",
    }),
  );
  await t.test("of containerd", (t) =>
    breakAndFix(t, {
      ...crashLoop("containerd", "echo containerd: failed to load TOML"),
      words: "fail.*restarted.*load TOML",
    }),
  );
});

t.test("a misspelt package, a failed hook and a deleted runc, and then a bundle", async (t) => {
  const { sandbox, worker, root, guest, assertNamed, assertHealthy, breakAndFix } = await bootWorker(
    t,
    (config) => (config.packages = ["helo"]),
  );
  await t.test("the package", async (t) => {
    await assertNamed(t, "last run", "PACKAGES_FAILED", "Unable to locate package helo");
    worker.configure((config) => (config.packages = ["hello"]));
    root.write("/opt/kops/conf/kube_env.yaml", readFileSync(worker.conf));
    await guest.sh(`systemctl restart ${NODEUP_UNIT}`);
    await assertHealthy(t, "node i-\\w+ is configured");
  });
  await t.test("the hook", (t) =>
    breakAndFix(t, {
      link: "hooks",
      code: "HOOK_FAILED",
      words: "the hook register.service ",
      // Only status and doctor quote what a hook has printed.
      quoted: ".*last error: using",
      strike: "touch /run/break-hook; ! systemctl restart register",
      fix: "rm /run/break-hook; systemctl restart register",
    }),
  );
  await t.test("runc", (t) =>
    breakAndFix(t, {
      link: "files",
      code: "FILES_DRIFTED",
      words: "/usr/sbin/runc is missing",
      strike: "rm /usr/sbin/runc",
      fix: `systemctl reload ${NODEUP_UNIT}`,
    }),
  );
  await t.test("the bundle", async (t) => {
    const { log, secrets } = leaks(sandbox, root.read("/srv/kubernetes/kubelet-server.key"));
    root.write("/var/log/cloud-init-output.log", log);
    await guest.sh(
      "systemd-run --wait --unit=cloud-init-careless cat /var/log/cloud-init-output.log; journalctl --sync",
    );
    t.notMatch(await guest.journal("-t nodeup"), secrets[3], "the secret that the hook printed was not passed on");
    const all = await guest.sh(
      "nodeup bundle --show-content /root/b.tar.gz; stat -c %a /root/b.tar.gz; tar -xzOf /root/b.tar.gz",
    );
    t.same(
      secrets.filter((secret) => all.includes(secret)),
      [],
    );
    for (const text of [
      /^600$/m,
      /cat\[\d+\]: it said \[masked\]/,
      "Id=register.service",
      "Started kubelet",
      "containerd stand-in",
      "FILES_DRIFTED",
    ])
      t.match(all, text);
  });
});

t.test(
  "node_exporter, as nobody, serves what both units write, and the rules and the dashboard use those names",
  async (t) => {
    const { lab, master } = await startLabCluster(t);
    const { root, guest } = await bootWorker(t);
    const other = await GuestRoot.create(lab, master, { address: lab.spareAddress() });
    const controlPlane = await Container.boot(lab, other);
    await controlPlane.sh(`${stageProvisioning(other, "control-plane")}; systemctl start protokube-dns`);
    const scrape = async (guest, root, last) => {
      root.write("/usr/local/bin/exporter", readFileSync(`${PROMETHEUS}/prometheus-node-exporter`), 0o755);
      const flags = "--web.listen-address=127.0.0.1:9100 --collector.disable-defaults --collector.textfile";
      await guest.sh(
        `systemd-run --uid=nobody exporter ${flags} '--collector.textfile.directory=/run/nodeboot/metrics/*'`,
      );
      await guest.until(`curl -s 127.0.0.1:9100/metrics | grep ^${last}`);
      t.equal(checkMetrics(`${await guest.sh("cat /run/nodeboot/metrics/*/*.prom")}\n`), "");
      return guest.sh("curl -s 127.0.0.1:9100/metrics");
    };
    const served =
      (await scrape(guest, root, "nodeup_ready_duration")) +
      (await scrape(controlPlane, other, "protokube_record_age"));
    const used = ["alerts.yaml", "dashboard.json"].flatMap((name) =>
      readFileSync(`${PROJECT}/monitoring/${name}`, "utf8").match(/\b(nodeup|protokube)_\w+/g),
    );
    t.same(
      used.filter(
        (name) => !served.includes(`# TYPE ${name} `) && !/_fault$|_errors_total$|_hand_over_reason$/.test(name),
      ),
      [],
    );
    t.match(await run(`${PROMETHEUS}/promtool`, "test", "rules", `${PROJECT}/monitoring/alerts.test.yaml`), "SUCCESS");
  },
);

t.test("the dashboard's graph shows a code's first error, and then lets it go", async (t) => {
  const { panels } = JSON.parse(readFileSync(`${PROJECT}/monitoring/dashboard.json`, "utf8"));
  const { expr: query } = panels.flatMap(({ targets }) => targets).find(({ expr }) => expr.includes("nodeup_errors"));
  const expr = query.replace(/\$(cluster|instance)/g, ".*");
  const at = (eval_time, value) => ({ expr, eval_time, exp_samples: [{ labels: '{code="DNS_FAILED"}', value }] });
  const input_series = [{ series: 'nodeup_errors_total{instance="a",code="DNS_FAILED"}', values: "_x10 1x20" }];
  const tests = [{ interval: "1m", input_series, promql_expr_test: [at("12m", 1), at("20m", 0)] }];
  const file = `${t.testdir({ "test.json": JSON.stringify({ tests }) })}/test.json`;
  t.match(await run(`${PROMETHEUS}/promtool`, "test", "rules", file), "SUCCESS");
});
