import { Imds, readIdentity } from "@nodeboot/aws";
import { Checkup, systemClock } from "@nodeboot/daemon";
import t from "tap";
import type { NodeExamination } from "../../packages/nodeup/src/commands/doctor/index.ts";
import { checkKubelet } from "../../packages/nodeup/src/commands/doctor/kubelet.ts";
import type { Exec } from "../../packages/nodeup/src/system/exec.ts";
import { Root } from "../../packages/nodeup/src/system/root.ts";
import { startCluster } from "../support/sandbox.ts";

// Under --root the program runs no commands, so this link is called directly.
t.test("a kubelet that keeps crashing is shown with its last journal lines", async (t) => {
  const { worker } = await startCluster(t);
  await worker.nodeup().exited;
  const { signal } = new AbortController();
  const imds = new Imds(worker.imds.url, systemClock);
  const examine = async (state: string) => {
    const exec: Exec = ([program]) =>
      Promise.resolve({ status: 0, stderr: "", stdout: program === "systemctl" ? state : "unknown flag: --old\n" });
    const exam = {
      checkup: new Checkup(signal),
      patienceMs: 60_000,
      services: { root: new Root(worker.root), exec, imds, clock: systemClock },
      caBundle: worker.read("/srv/kubernetes/ca.crt"),
      identity: await readIdentity(imds, signal),
      signal,
    } as NodeExamination;
    await checkKubelet(undefined, false, exam);
    return exam.checkup.findings.find(({ link }) => link === "kubelet");
  };
  t.match(await examine("LoadState=loaded\nActiveState=activating\nSubState=auto-restart\n"), {
    result: "failed",
    code: "KUBELET_NOT_RUNNING",
    evidence: /auto-restart\)\n +unknown flag: --old/,
  });
  t.match(await examine("LoadState=loaded\nActiveState=active\nSubState=running\n"), {
    result: "ok",
    evidence: /is active/,
  });
});
