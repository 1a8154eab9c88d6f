import { redact } from "@nodeboot/daemon";
import type { Exec } from "../../system/exec.ts";

const LINES_READ = 60;
const LINE_LIMIT = 350;
/** What systemd itself says of a unit, but for why it could not start the program. */
const BY_SYSTEMD =
  /^((Start|Stopp)(ed|ing)|Finished|Failed to start|Dependency failed for) |^\S+\.[a-z]+: (?!Failed (to (locate|execute)|at step))/;
/** Best first. A program that dies goes on to print a stack, or its usage. */
const TELLING = [
  /^panic:|\bfatal\b|command failed|^(containerd|Error):|^F\d{4} /i,
  /error|fail|cannot|denied|not found|no such|^E\d{4} /i,
  /\S/,
];

/** The unit's own last error line, ready to follow a message. It is empty when there is none to be had. */
export async function lastErrorOf(unit: string, exec: Exec, signal: AbortSignal): Promise<string> {
  const argv = [
    "journalctl",
    "--boot",
    `--unit=${unit}`,
    `--lines=${LINES_READ}`,
    "--output=cat",
    "--quiet",
    "--no-pager",
  ] as const;
  const { stdout } = await exec(argv, { signal }).catch(() => ({ stdout: "" }));
  const lines = stdout.split("\n");
  // Only what its last start has said, or failing that the one before.
  const starts = lines.flatMap((line, index) => (/^Start(ed|ing) /.test(line) ? index : [])).slice(-3);
  for (const from of [...starts.reverse(), 0]) {
    const own = lines.slice(from).filter((line) => !BY_SYSTEMD.test(line));
    const patterns = from === starts.at(-1) || from === 0 ? TELLING : TELLING.slice(0, -1);
    const [found] = patterns.flatMap((pattern) => own.findLast((line) => pattern.test(line)) ?? []);
    if (found) return `${LAST_ERROR}${redact(found).trim().slice(0, LINE_LIMIT)}`;
  }
  return "";
}

/** What precedes it in a message stays the same for as long as the fault does. */
export const LAST_ERROR = "; last error: ";
