import { execFile } from "node:child_process";
import { promisify } from "node:util";

/** The checkout's commit, marked if its files differ from it. A copy without git names it in NODEBOOT_COMMIT. */
export async function currentCommit(): Promise<string> {
  if (process.env.NODEBOOT_COMMIT) return process.env.NODEBOOT_COMMIT;
  // The folder is named, so that a copy inside some other repository does not take that one's commit.
  const args = ["--git-dir=.git", "--work-tree=.", "describe", "--always", "--abbrev=12", "--dirty", "--exclude=*"];
  return promisify(execFile)("git", args).then(
    ({ stdout }) => stdout.trim(),
    () => "unknown",
  );
}
