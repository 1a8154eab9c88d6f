import { commitStaged, stageFile } from "@nodeboot/daemon";
import { ctr } from "@nodeboot/plan/ctr.ts";
import { list } from "tar";
import type { Puller } from "../apply/pull.ts";
import { mustRun } from "../system/exec.ts";

/** ctr sorts the members by name. */
const LAST_MEMBER = "oci-layout";

/** Replaces the archive at `path` with one of these images, and only with a whole one. */
export async function copyImages(
  socket: string,
  names: Iterable<string>,
  path: string,
  { exec, signal }: Pick<Puller, "exec" | "signal">,
): Promise<void> {
  const exporting = (...args: string[]) => mustRun(exec, ctr(socket, "images", "export", ...args), { signal });
  // Without it, ctr 2 can exit 0 before it has written the archive's end. ctr 1.6 has neither the fault nor the flag.
  const local = (await exporting("--help")).includes("--local") ? ["--local"] : [];
  await stageFile(path, { mode: 0o600 }, async (_, staged) => {
    await exporting(...local, staged, ...names);
    let last: string | undefined;
    await list({ file: staged, strict: true, onReadEntry: (entry) => (last = entry.path) });
    if (last !== LAST_MEMBER) throw new Error("the archive that ctr wrote is cut short");
  });
  await commitStaged(path);
}
