import { rename, rm, stat } from "node:fs/promises";
import { parseS3Url } from "@nodeboot/aws";
import { DaemonError, MiB, unlessMissing } from "@nodeboot/daemon";
import { download, type OnProgress, type Transfer, type Transferred } from "./download.ts";
import { type DownloadClients, shownUrl } from "./request.ts";

const FIRST_STALL_MS = 10_000;
const LONGEST_STALL_MS = 120_000;
/** A transfer that broke off after this much is continued without a backoff. */
const HEADWAY = MiB;

export interface Wanted {
  readonly sha256: string;
  readonly xz?: boolean | undefined;
  /** Without one, the bytes are hashed and dropped. */
  readonly path: string | undefined;
  readonly onProgress: OnProgress;
}

/** One URL, and what its server has taught us about how to ask it. */
export class Mirror {
  readonly url: string;
  readonly #clients: DownloadClients;
  /** A hung mirror is left quickly; one that is only slow to start gets longer each time. */
  #stallMs: number;
  /** Servers call a stored .tar.gz "encoded" too. This is a guess, and only the hash can tell. */
  #decode: boolean;
  #plainNext = false;
  #rangeDoubted = false;
  #mayPart = true;

  constructor(url: string, clients: DownloadClients, stallMs: number = FIRST_STALL_MS) {
    this.url = url;
    this.#clients = clients;
    this.#stallMs = stallMs;
    this.#decode = !/\.t?gz$/.test(shownUrl(url));
  }

  /** Ends with bytes of the right hash, or fails once a plain request has failed too or we must wait. */
  async fetch({ sha256, xz, path, onProgress }: Wanted, signal: AbortSignal): Promise<void> {
    const { egress, aws, clock } = this.#clients;
    const common = { egress, aws, clock, url: this.url, path, xz, onProgress };
    let [resume, decode] = [!this.#plainNext, this.#decode];
    let otherReadingTried = false;
    this.#plainNext = false;
    for (;;) {
      const transfer = { ...common, decode, mayPart: this.#mayPart, stallMs: this.#stallMs };
      const result = await (resume ? download : downloadAfresh)(transfer, signal);
      if ("sha256" in result && result.sha256 === sha256) {
        this.#decode = decode;
        return;
      }
      const failure = "failure" in result ? result.failure : this.#mismatch(result, sha256);
      const misread = "sha256" in result || (decode && isDecodingError(failure.cause));
      if (path !== undefined && (misread || failure.code === "TOO_LARGE")) await rm(path, { force: true });
      if (result.parted) {
        // The parallel requests may have caused the failure, so retry at once over a single connection.
        this.#mayPart = false;
        continue;
      }
      if (failure.code === "DOWNLOAD_STALLED") this.#stallMs = Math.min(LONGEST_STALL_MS, this.#stallMs * 2);

      if (resume && !misread && failure.code === "DOWNLOAD_BROKEN" && result.gained >= HEADWAY) continue;
      if (!result.ranged) {
        if (!misread || !result.encoded || otherReadingTried) throw failure;
        [decode, otherReadingTried] = [!decode, true];
      } else if (!misread && !isRejection(failure, result)) {
        // S3 always honours a Range.
        if (parseS3Url(this.url)) throw failure;
        // The Range header may be the cause, so the next attempt omits it. If bytes still arrived, that is tried once.
        this.#plainNext = failure.code !== "DOWNLOAD_UNREACHABLE" && (result.gained <= 0 || !this.#rangeDoubted);
        this.#rangeDoubted ||= this.#plainNext;
        throw failure;
      }
      resume = false;
    }
  }

  #mismatch({ sha256, mayBeCut }: Transferred & { sha256: string }, expected: string): DaemonError {
    const cause = "the mirror or a proxy serves other bytes than the cluster was configured with";
    const cut = mayBeCut ? "the reply gave no length, so it may have been cut short; otherwise " : "";
    return new DaemonError("ASSET_HASH_MISMATCH", `${shownUrl(this.url)} has SHA-256 ${sha256}, not ${expected}`, {
      hint: `${cut}${cause}; nothing of it was installed`,
    });
  }
}

/** Asks without a Range. What `path` holds is given up only for a whole file or a longer part. */
async function downloadAfresh(transfer: Transfer, signal: AbortSignal): Promise<Transferred> {
  const { path } = transfer;
  const held = path === undefined ? 0 : ((await unlessMissing(stat(path)))?.size ?? 0);
  if (path === undefined || held === 0) return download(transfer, signal);
  const fresh = `${path}-plain`;
  await rm(fresh, { force: true });
  let whole = false;
  try {
    const result = await download({ ...transfer, path: fresh }, signal);
    whole = "sha256" in result;
    return result;
  } finally {
    const size = (await unlessMissing(stat(fresh)))?.size ?? 0;
    await (whole || size > held ? rename(fresh, path) : rm(fresh, { force: true }));
  }
}

/** The server turned the request down at once, and did not ask us to wait. */
function isRejection({ code, retryAfterMs }: DaemonError, { answered }: Transferred): boolean {
  if (code === "DOWNLOAD_BROKEN") return !answered;
  return code === "TOO_LARGE" || (code === "DOWNLOAD_REFUSED" && retryAfterMs === undefined);
}

/** Only zlib's errors have a number and no system call. */
function isDecodingError(error: unknown): boolean {
  return error instanceof Error && "errno" in error && !("syscall" in error);
}
