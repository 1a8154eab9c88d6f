import { type Checkup, DaemonError, entryAt } from "@nodeboot/daemon";
import { hasAttributes } from "../../apply/handlers/files.ts";
import { blockOf, withRecords } from "../../apply/handlers/hosts.ts";
import { stampOf } from "../../apply/receipts.ts";
import { contentId } from "../../state/originals.ts";
import type { Root } from "../../system/root.ts";
import type { WatchedFile, WatchList } from "./watch-list.ts";

const LINES_SHOWN = 8;

export interface Drift {
  readonly line: string;
  readonly isFault: boolean;
}

/** Compares files with a watch list, and remembers what it has read, so that it reads a file again only once touched. */
export class DriftFinder {
  readonly #root: Root;
  readonly #hashes = new Map<string, { stamp: string; sha256: string | undefined }>();

  constructor(root: Root) {
    this.#root = root;
  }

  /** `thorough` reads every byte, which also shows what a failing disk has damaged. */
  async find({ files, hosts }: WatchList, thorough: boolean, signal: AbortSignal): Promise<Drift[]> {
    if (thorough) this.#hashes.clear();
    const found: Drift[] = [];
    for (const file of files) {
      const fault = await this.#faultOf(file, thorough, signal);
      if (fault) found.push({ line: `${file.path} ${fault}`, isFault: !file.replaceable || fault === "is missing" });
    }
    for (const { path, records } of hosts) {
      const text = (await this.#root.readText(path)) ?? "";
      if (blockOf(withRecords(text, records)) !== blockOf(text))
        found.push({ line: `${path} lacks names of the cluster`, isFault: true });
    }
    return found;
  }

  async #faultOf(file: WatchedFile, thorough: boolean, signal: AbortSignal): Promise<string | undefined> {
    const located = await this.#root.locateEntry(file.path);
    const stats = entryAt(located);
    if (!stats) return "is missing";
    const stamp = stampOf(stats);
    let known = this.#hashes.get(file.path);
    if (known?.stamp !== stamp) {
      const isUntouched = !thorough && file.stamp === stamp;
      const sha256 = isUntouched ? file.sha256 : await contentId(located, signal);
      this.#hashes.set(file.path, (known = { stamp, sha256 }));
    }
    if (known.sha256 !== file.sha256) return "has been changed";
    return hasAttributes(stats, file) ? undefined : "has another mode or owner";
  }
}

export function checkFiles(drift: readonly Drift[], total: number, checkup: Checkup): void {
  if (drift.length === 0) return checkup.pass("files", `${total} files are as nodeup wrote them`);
  const faults = drift.filter(({ isFault }) => isFault);
  const lines = (faults.length > 0 ? faults : drift).map(({ line }) => line);
  const more = lines.length > LINES_SHOWN ? `, and ${lines.length - LINES_SHOWN} more files differ` : "";
  const error = new DaemonError("FILES_DRIFTED", lines.slice(0, LINES_SHOWN).join(", ") + more, {
    hint: "see `nodeup --dryrun`; `systemctl reload kops-configuration` or a reboot puts back what nodeup wrote",
  });
  checkup.fail("files", error, faults.length > 0 ? "failed" : "warning");
}
