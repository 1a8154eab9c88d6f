import { createHash } from "node:crypto";
import { DaemonError, errorMessage, formatDuration, tooLarge, withScope } from "@nodeboot/daemon";
import { AssetCache } from "../assets/cache.ts";
import { ASSET_LIMIT, follow, shownUrl } from "../assets/download.ts";
import { alteredFiles } from "../assets/receipts.ts";
import type { Plan } from "../plan/index.ts";
import type { AssetSource } from "../plan/task.ts";
import { CACHE_DIRECTORY } from "../state/paths.ts";
import { combine, tryEach } from "./chain.ts";
import { type Examination, patienceMs } from "./examination.ts";

const ROUTE_HINT = "check the route, NAT or proxy to that host";

export async function checkAssets({ tasks }: Plan, exam: Examination): Promise<void> {
  const { chain, options, world, signal } = exam;
  const cache = new AssetCache({ ...world, directory: options.cache ?? (await world.root.locate(CACHE_DIRECTORY)) });
  const all = new Set<string>();
  const needed = new Map<string, AssetSource>();
  for (const task of tasks) {
    if (!("source" in task)) continue;
    all.add(task.source.sha256);
    const installs = task.kind === "asset" || task.kind === "archive";
    if (!installs || (await alteredFiles(world.root, task, signal))?.length !== 0)
      needed.set(task.source.sha256, task.source);
  }

  const badMirrors: DaemonError[] = [];
  const { values, errors } = await tryEach([...needed.values()], async (source) => {
    if (await cache.holds(source, signal)) return "cached";
    badMirrors.push(...(await tryMirrors(source, exam)));
    return "streamed";
  });
  if (errors.length > 0) throw combine(errors);
  const cached = values.filter((where) => where === "cached").length;
  const evidence = `${all.size - needed.size} installed, ${cached} cached, ${needed.size - cached} served with the right hash`;
  chain.anyOf("assets", [evidence], badMirrors);
}

/** Returns the failures before the first good mirror, and throws when there is none. */
async function tryMirrors({ urls, sha256 }: AssetSource, exam: Examination): Promise<DaemonError[]> {
  const failures: DaemonError[] = [];
  for (const url of urls) {
    try {
      const found = await hashOfStream(url, exam);
      if (found === sha256) return failures;
      throw new DaemonError("ASSET_HASH_MISMATCH", `${shownUrl(url)} has SHA-256 ${found}, not ${sha256}`, {
        retryable: true,
        hint: "the mirror or a proxy serves other bytes than the cluster was configured with",
      });
    } catch (error) {
      const details = { retryable: true, hint: ROUTE_HINT };
      failures.push(
        error instanceof DaemonError
          ? error
          : new DaemonError("DOWNLOAD_UNREACHABLE", `${shownUrl(url)}: ${errorMessage(error)}`, details),
      );
    }
  }
  throw combine(failures);
}

function hashOfStream(url: string, exam: Examination): Promise<string> {
  const { clock, egress } = exam.world;
  const silence = `${shownUrl(url)} sent nothing for ${formatDuration(patienceMs(exam))}`;
  return withScope(exam.signal, async (signal, abort) => {
    const watch = (): (() => void) =>
      clock.after(patienceMs(exam), () =>
        abort(new DaemonError("DOWNLOAD_STALLED", silence, { retryable: true, hint: ROUTE_HINT })),
      );
    let cancelWatch = watch();
    try {
      const { statusCode, body } = await follow({ url, egress }, 0, signal);
      if (statusCode !== 200) {
        throw new DaemonError("DOWNLOAD_REFUSED", `${shownUrl(url)} answered ${statusCode}`, {
          retryable: true,
          hint: "check that the asset is in the file repository, and that any proxy allows it",
        });
      }
      const hash = createHash("sha256");
      let bytes = 0;
      for await (const chunk of body as AsyncIterable<Buffer>) {
        if ((bytes += chunk.length) > ASSET_LIMIT) throw tooLarge(shownUrl(url), ASSET_LIMIT);
        hash.update(chunk);
        cancelWatch();
        cancelWatch = watch();
      }
      return hash.digest("hex");
    } finally {
      cancelWatch();
    }
  });
}
