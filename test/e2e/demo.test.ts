import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";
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
  const root = /Look at them under (.*)/.exec(stdout)?.[1];
  t.ok(existsSync(`${root}/var/lib/kubelet/kubeconfig`));
});
