import { setMaxListeners } from "node:events";
import { MiB } from "@nodeboot/daemon";
import type { Reply } from "./request.ts";

const PART = 2 * MiB;
const CONNECTIONS = 8;
/** How long the first connection has to show that it, and not this process or the disk, is the limit. */
const TRIAL_MS = 20;
const BUSY = 0.7;

export interface Whole {
  /** Of the file, where the first reply begins and ends. */
  readonly start: number;
  readonly total: number;
  readonly ask: (range: string, signal: AbortSignal) => Promise<Reply>;
  readonly received: (bytes: number) => void;
  /** Called when what is yielded begins to come from parts. */
  readonly switched: () => void;
}

interface Part {
  readonly from: number;
  readonly to: number;
  readonly content: Promise<Buffer[]>;
  state: "asked" | "whole" | "failed";
}

/**
 * The rest of a file, in order. While one connection is the limit, it is asked for in parts over several. The first stays
 * until a part has come whole, so a server that cannot do that costs nothing.
 */
export async function* inParts(first: AsyncIterable<Buffer>, whole: Whole, signal: AbortSignal): AsyncIterable<Buffer> {
  const { total, received } = whole;
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const abort = (): void => stop.abort();
  signal.addEventListener("abort", abort, { once: true });
  const parts: Part[] = [];
  const fill = (from: number): void => {
    for (let next = parts.at(-1)?.to ?? from; parts.length < CONNECTIONS && next < total; next += PART)
      parts.push(askFor(next, Math.min(total, next + PART), whole, stop.signal));
  };
  let at = whole.start;
  let [trial, writingMs] = [performance.eventLoopUtilization(), 0];
  try {
    for await (const chunk of first) {
      received(chunk.length);
      const yieldedAt = performance.now();
      yield chunk;
      writingMs += performance.now() - yieldedAt;
      at += chunk.length;
      const [head] = parts;
      if (head?.state === "whole" && head.from <= at && at < total) break;
      if (head && (head.state === "failed" || at >= head.to + CONNECTIONS * PART)) {
        parts.length = 0;
        abort();
      } else if (!head && !stop.signal.aborted && total - at > 3 * PART) {
        const { idle, active, utilization } = performance.eventLoopUtilization(trial);
        if (idle + active < TRIAL_MS) continue;
        if (utilization < BUSY && writingMs < idle / 2) fill(at + PART / 2);
        [trial, writingMs] = [performance.eventLoopUtilization(), 0];
      }
    }
    if (at >= total || parts[0]?.state !== "whole" || parts[0].from > at) return;
    whole.switched();
    for (let part = parts.shift(); part; part = parts.shift()) {
      const chunks = await part.content;
      fill(part.to);
      let from = part.from;
      for (const chunk of chunks) {
        if (from + chunk.length > at) yield chunk.subarray(Math.max(0, at - from));
        from += chunk.length;
      }
    }
  } finally {
    signal.removeEventListener("abort", abort);
    abort();
  }
}

function askFor(from: number, to: number, { total, ask, received }: Whole, signal: AbortSignal): Part {
  const read = async (): Promise<Buffer[]> => {
    const { statusCode, headers, body } = await ask(`bytes=${from}-${to - 1}`, signal);
    const isRange = statusCode === 206 && headers["content-range"] === `bytes ${from}-${to - 1}/${total}`;
    if (!isRange || headers["content-encoding"])
      throw new Error(`a request for a part was answered with ${statusCode}`);
    const chunks: Buffer[] = [];
    let left = to - from;
    for await (const chunk of body) {
      left -= chunk.length;
      if (left < 0) break;
      received(chunk.length);
      chunks.push(chunk);
    }
    if (left !== 0) throw new Error("a part has the wrong length");
    return chunks;
  };
  const part: Part = { from, to, content: read(), state: "asked" };
  part.content.then(
    () => (part.state = "whole"),
    () => (part.state = "failed"),
  );
  return part;
}
