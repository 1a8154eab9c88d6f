import { DaemonError } from "@nodeboot/daemon";
import type { ImageTask } from "../../plan/task.ts";
import { Markers } from "../../state/markers.ts";
import { RUN_DIRECTORY } from "../../state/paths.ts";
import { type Argv, mustRun } from "../exec.ts";
import type { Root } from "../root.ts";
import type { Outcome, SystemContext } from "./handler.ts";

// Older releases of ctr cannot read a compressed archive; with --force, gzip passes a plain one through.
const UNZIP_INTO = 'gzip --decompress --stdout --force -- "$0" | "$@"';

/** Kept for one boot only, since kubelet may collect an image that no pod uses. */
function placed(root: Root): Markers {
  return new Markers(root, `${RUN_DIRECTORY}/images.v1`);
}

function nameOf(task: ImageTask): string {
  return "source" in task ? task.source.sha256 : task.reference;
}

export function imageIsPlaced(task: ImageTask, root: Root): Promise<boolean> {
  return placed(root).has(nameOf(task));
}

export async function applyImage(task: ImageTask, { exec, root, cache, signal }: SystemContext): Promise<Outcome> {
  if (await imageIsPlaced(task, root)) return "unchanged";
  const ctr: Argv = ["ctr", ...(task.address ? ["--address", task.address] : []), "--namespace", "k8s.io"];
  const { status, stderr } = await exec([...ctr, "version"], { signal });
  if (status !== 0) {
    throw new DaemonError("CONTAINERD_UNREACHABLE", `containerd does not answer yet: ${stderr.trim()}`, {
      retryable: true,
      hint: "if this lasts, read `journalctl -u containerd`",
    });
  }
  const argv: Argv =
    "source" in task
      ? [
          "bash",
          "-o",
          "pipefail",
          "-c",
          UNZIP_INTO,
          await cache.fetch(task.source, signal),
          ...ctr,
          "images",
          "import",
          "-",
        ]
      : [...ctr, "images", "pull", "--", task.reference];
  await mustRun(exec, argv, { signal });
  await placed(root).set(nameOf(task));
  return "changed";
}
