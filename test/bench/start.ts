import { run } from "../lab/support/tools.ts";
import { succeeded, withCluster } from "./cluster.ts";
import { medians, reportRatio, timed } from "./report.ts";

const milliseconds = (ms: number) => `${Math.round(ms)} ms`;

export const benchStart = () =>
  withCluster(async ({ sandbox }) => {
    const firstRequest = async () => {
      const worker = await sandbox.addWorker();
      const began = Date.now();
      await succeeded(worker.nodeup());
      return worker.imds.calls[0].at - began;
    };
    const emptyNode = () => timed(() => run("env", "-i", process.execPath, "-e", "0"));
    const [ours, empty] = await medians(21, firstRequest, emptyNode);
    reportRatio("Exec to first request", ours, "`node -e 0`", empty, 5, milliseconds);
  });
