import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import {
  classify,
  type Clock,
  DaemonError,
  type Egress,
  formatDuration,
  type Log,
  unlessMissing,
} from "@nodeboot/daemon";
import { isCheap } from "../executor/retry-policy.ts";
import type { AssetSource } from "../plan/task.ts";
import { download, shownUrl } from "./download.ts";
import { hashFile } from "./hash-file.ts";
import type { DownloadMeter } from "./meter.ts";

const FIRST_STALL_MS = 10_000;
const LONGEST_STALL_MS = 120_000;
const PARTIAL = ".partial";

export interface CacheSettings {
  readonly directory: string;
  readonly egress: Egress;
  readonly clock: Clock;
  readonly log: Log;
  readonly meter?: DownloadMeter | undefined;
}

/** Downloads, each under the name of its hash. Nothing leaves it unverified, so it needs no flushing. */
export class AssetCache {
  readonly #settings: CacheSettings;
  readonly #fetching = new Map<string, Promise<string>>();
  /** A hung mirror is left quickly; one that is only slow to start gets longer each time. */
  readonly #stallMs = new Map<string, number>();

  constructor(settings: CacheSettings) {
    this.#settings = settings;
  }

  async holds({ sha256 }: AssetSource, signal: AbortSignal): Promise<boolean> {
    return (await hashFile(this.pathOf(sha256), signal)) === sha256;
  }

  pathOf(sha256: string): string {
    return join(this.#settings.directory, `sha256-${sha256}`);
  }

  /** The path of a verified copy. Tries each mirror once. */
  fetch(source: AssetSource, signal: AbortSignal): Promise<string> {
    let fetching = this.#fetching.get(source.sha256);
    if (!fetching) {
      fetching = this.#fetch(source, signal).finally(() => this.#fetching.delete(source.sha256));
      this.#fetching.set(source.sha256, fetching);
    }
    return fetching;
  }

  /** After a whole run, an unfinished download belongs to a config that is gone. */
  async removePartials(): Promise<void> {
    const { directory } = this.#settings;
    const names = (await unlessMissing(readdir(directory))) ?? [];
    for (const name of names)
      if (/^sha256-\w{64}\.partial$/.test(name)) await rm(join(directory, name), { force: true });
  }

  async #fetch({ sha256, urls }: AssetSource, signal: AbortSignal): Promise<string> {
    const { directory, log } = this.#settings;
    const path = this.pathOf(sha256);
    const cached = await hashFile(path, signal);
    if (cached === sha256) return path;
    if (cached !== undefined) {
      log.warn({ code: "CACHE_DAMAGED", message: `${path} does not match its hash; downloading it again` });
      await rm(path);
    }
    await mkdir(directory, { recursive: true, mode: 0o755 });

    const failures: DaemonError[] = [];
    for (const url of urls) {
      try {
        await this.#fromMirror(url, sha256, path + PARTIAL, signal);
        await rename(path + PARTIAL, path);
        for (const failure of failures) log.warn(failure.within("another mirror was used"));
        return path;
      } catch (error) {
        signal.throwIfAborted();
        const failure = classify(error);
        if (failure.code === "DISK_FULL" || !failure.retryable) await rm(path + PARTIAL, { force: true });
        if (failure.code === "DOWNLOAD_STALLED")
          this.#stallMs.set(url, Math.min(LONGEST_STALL_MS, this.#stallOf(url) * 2));
        failures.push(failure);
      }
    }
    // The mirror that was reached sets the pace of retries, and one that may yet work keeps them going.
    const passing = failures.filter(({ retryable }) => retryable);
    const lead = passing.find((failure) => !isCheap(failure)) ?? passing[0] ?? classify(failures[0]);
    throw new DaemonError(lead.code, failures.map(({ message }) => message).join("; "), lead);
  }

  #stallOf(url: string): number {
    return this.#stallMs.get(url) ?? FIRST_STALL_MS;
  }

  async #fromMirror(url: string, expected: string, path: string, signal: AbortSignal): Promise<void> {
    const { egress, clock, log, meter } = this.#settings;
    const startedAt = clock.monotonic();
    const progress = (bytes: number, total: number | undefined): void => meter?.advanced(url, bytes, total);
    const transfer = { url, path, egress, clock, stallMs: this.#stallOf(url), onProgress: progress };
    const { sha256, resumed } = await download(transfer, signal).finally(() => meter?.ended(url));
    if (sha256 === expected)
      return log.info(`downloaded ${shownUrl(url)} in ${formatDuration(clock.monotonic() - startedAt)}`);
    await rm(path);
    // The part that we held may be what was wrong.
    if (resumed) return this.#fromMirror(url, expected, path, signal);
    throw new DaemonError("ASSET_HASH_MISMATCH", `${shownUrl(url)} has SHA-256 ${sha256}, not ${expected}`, {
      retryable: true,
      hint: "the mirror or a proxy serves other bytes than the cluster was configured with; nothing of it was installed",
    });
  }
}
