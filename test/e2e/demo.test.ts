import { exec, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { until } from "@nodeboot/sandbox";
import t from "tap";

t.test("the demonstration sets a control plane up, replays the incident and leaves the files to look at", async (t) => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--import=tsx", "packages/sandbox/src/demo/main.ts"],
    {
      env: { ...process.env, TMPDIR: t.testdir() },
    },
  );
  t.match(stdout, /from s3:[^]*is configured[^]*manifests\/kube-apiserver\.manifest[^]*protokube \|/);
  t.match(stdout, /protokube \|.*route53:ListHostedZones[^]*nodeup +\|.*no such host[^]*is configured/);
  t.match(stdout, /nodeboot fleet .*\n.*8 Ready; 3 PORT_BLOCKED, all in subnet-0bb; 1 CONFIG_INVALID/);
  const root = /Look at them under (.*)/.exec(stdout)?.[1];
  t.ok(existsSync(`${root}/var/lib/kubelet/kubeconfig`));
});

t.test("with --keep, the commands that it prints work", async (t) => {
  const demo = spawn(process.execPath, ["--import=tsx", "packages/sandbox/src/demo/main.ts", "--keep"]);
  t.teardown(() => demo.kill());
  let printed = "";
  demo.stdout.on("data", (text) => (printed += text));
  const [, script] = await until(() => /^(\S+) runc off/m.exec(printed), 120_000);
  t.teardown(() => rmSync(dirname(script), { recursive: true, force: true }));
  const shell = (line) => promisify(exec)(line, { cwd: dirname(script) }).catch((error) => error);
  const paste = (words) => shell(`${script} ${words}`);
  t.match(await paste("doctor"), { stdout: "No check has failed" });
  t.match(await paste("protokube doctor"), { stdout: /^ok +DNS [^]*No check has failed/m });
  await until(() => /^cat .*\n/m.test(printed), 60_000);
  t.match(await paste("fleet --output=json"), { code: 1, stdout: '"code": "PORT_BLOCKED"' });
  await paste("runc on");
  t.match(await paste("status"), { code: 1, stdout: "runc is missing" });
  await paste("runc off");
  await paste("controller on");
  await paste("worker");
  await until(async () => (await paste("status 2")).stdout.includes("CONNECT_REFUSED"), 60_000);
  await paste("controller off");
  await until(async () => !(await paste("status 2")).code, 60_000);
  for (const line of printed.match(new RegExp(`^(${script} .*#|cat ).*`, "gm"))) {
    const { code = 0, stdout, stderr } = await shell(line);
    // Some instances of the fleet are broken on purpose.
    t.ok(code === 0 || (/ fleet /.test(line) && code === 1), line, { stdout, stderr });
  }
  demo.kill("SIGINT");
  t.same(await once(demo, "exit"), [0, null]);
});
