import { Imds, readIdentity } from "@nodeboot/aws";
import { systemClock } from "@nodeboot/daemon";
import { RecordingLog } from "@nodeboot/sandbox";
import t from "tap";
import { Chain } from "../../packages/nodeup/src/doctor/chain.ts";
import type { NodeExamination } from "../../packages/nodeup/src/doctor/examination.ts";
import { checkKubelet } from "../../packages/nodeup/src/doctor/kubelet.ts";
import type { Exec } from "../../packages/nodeup/src/host/exec.ts";
import { Root } from "../../packages/nodeup/src/host/root.ts";
import { readBootConfig } from "../../packages/nodeup/src/join/config-files.ts";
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
      chain: new Chain(),
      options: { "task-timeout": 5000 },
      world: { root: new Root(worker.root), exec, imds, clock: systemClock },
      boot: await readBootConfig(worker.conf, new RecordingLog()),
      identity: await readIdentity(imds, signal),
      signal,
    } as NodeExamination;
    await checkKubelet(undefined, false, exam);
    return exam.chain.conclude(signal).findings.find(({ link }) => link === "kubelet");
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
