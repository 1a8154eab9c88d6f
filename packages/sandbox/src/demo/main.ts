// Replays the incident behind the project with the two built programs, against the sandbox.
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Run } from "../cluster/run.ts";
import { Sandbox } from "../sandbox.ts";
import { until } from "../testing/until.ts";

const DENIED_ACTION = "route53:ListHostedZones";
const READING_TIME_MS = 1500;

const logs: { name: string; run: Run; shown: number }[] = [];

function showLogs(): void {
  const lines = logs.flatMap((log) => {
    const fresh = log.run.stderr.split("\n").slice(log.shown, -1);
    log.shown += fresh.length;
    return fresh.map((line) => ({ time: line.slice(0, 12), text: `   ${log.name.padEnd(9)} | ${line}` }));
  });
  for (const { text } of lines.sort((a, b) => a.time.localeCompare(b.time))) console.log(text);
}

function say(text: string): void {
  showLogs();
  console.log(`\n${text}\n`);
}

function follow(name: string, run: Run): Run {
  logs.push({ name, run, shown: 0 });
  return run;
}

const sandbox = await Sandbox.start();
const ticker = setInterval(showLogs, 100);
try {
  const master = await sandbox.addControlPlane();
  const worker = await sandbox.addWorker();

  say(`1. A control-plane instance boots. Its role lacks ${DENIED_ACTION}.`);
  sandbox.masterRole.deny(DENIED_ACTION);
  const protokube = follow("protokube", master.protokube());
  await protokube.waitForLog(DENIED_ACTION);

  say(`2. A worker boots. ${sandbox.controllerName} does not exist, so it waits and says why.`);
  const nodeup = follow("nodeup", worker.nodeup());
  await nodeup.waitForLog("remaining to succeed");
  await sleep(READING_TIME_MS);

  say("3. An operator adds the statement to the policy. Nothing is restarted.");
  sandbox.masterRole.allow(DENIED_ACTION);
  await until(() => sandbox.record().includes(master.address));
  const publishedAt = performance.now();
  const { status } = await nodeup.exited;
  const seconds = ((performance.now() - publishedAt) / 1000).toFixed(1);
  await protokube.stop();
  if (status !== 0) throw new Error(`nodeup exited with ${status}`);

  say(`4. The worker was set up ${seconds} s after the record appeared. nodeup wrote:`);
  for (const path of worker
    .files()
    .filter((path) => !/^\/(run|sys|var\/(cache|lib)\/nodeup|etc\/(hosts|os-release))/.test(path))) {
    console.log(`   ${(statSync(worker.path(path)).mode & 0o777).toString(8)} ${path}`);
  }
  console.log(`\nLook at them under ${worker.root}\nThe binaries there are placeholders, and no unit was started.`);
} finally {
  clearInterval(ticker);
  showLogs();
  await sandbox.close({ keepFiles: true });
}
