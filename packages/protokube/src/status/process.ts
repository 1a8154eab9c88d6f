import { readFile } from "node:fs/promises";
import { errorCode } from "@nodeboot/daemon";

/** Text that tells a living process from every other that has had, or will have, its pid. Undefined once it is dead. */
export async function birthOf(pid: number): Promise<string | undefined> {
  try {
    const stat = await readFile(`/proc/${pid}/stat`, "utf8");
    // proc_pid_stat(5): the state and the start time are fields 3 and 22, after a name that may hold anything.
    const [state, ...fields] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (state === "Z" || state === "X") return undefined;
    return `${(await readFile("/proc/sys/kernel/random/boot_id", "utf8")).trim()}/${fields[18]}`;
  } catch (error) {
    if (errorCode(error) === "ENOENT" || errorCode(error) === "ESRCH") return undefined;
    throw error;
  }
}
