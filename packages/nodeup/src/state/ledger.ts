import { DaemonError, discardStaged, type Log, parseJson, writeFileAtomic } from "@nodeboot/daemon";
import * as z from "zod/mini";
import type { Root } from "../system/root.ts";
import { STORED } from "./stored-files.ts";

const FORMAT_VERSION = 1;

const Entry = z.object({
  path: z.string(),
  /** Where links led that path when the file was first written, if elsewhere. */
  place: z.optional(z.string()),
  /** Each content of ours that the file may hold. Absent for a key or certificate, which is ours whatever it holds. */
  hashes: z.optional(z.array(z.string())),
  /** The tasks that act again when it changes. */
  readers: z.array(z.string()),
  /** The unit that it defines, where we also start that unit. */
  unit: z.optional(z.string()),
  fromUser: z.boolean(),
  secret: z.boolean(),
  /** A whole run has put it in place. */
  settled: z.boolean(),
  /** It is older than the ledger, so nobody knows what it replaced. `shipped`: we know that it was a package's file. */
  inherited: z.optional(z.enum(["unknown", "shipped"])),
});
const Stored = z.object({ version: z.literal(FORMAT_VERSION), files: z.array(Entry) });

export type LedgerEntry = z.infer<typeof Entry>;

/** The files that runs have written, or were about to. Undefined when there is no usable ledger. */
export async function loadLedger(root: Root, log: Log): Promise<LedgerEntry[] | undefined> {
  const text = await root.readText(STORED.ledger);
  if (text === undefined) return undefined;
  const stored = parseJson(text);
  const version = z.object({ version: z.number() }).safeParse(stored).data?.version ?? 0;
  if (version > FORMAT_VERSION) {
    const message = `${STORED.ledger} has format ${version}, and this nodeup reads ${FORMAT_VERSION}`;
    const hint = "run the newer nodeup that wrote it, or replace the instance";
    throw new DaemonError("STATE_TOO_NEW", message, { retryable: false, hint });
  }
  const files = Stored.safeParse(stored).data?.files;
  if (!files) log.warn({ code: "STATE_DAMAGED", message: `${STORED.ledger} is damaged; a run makes it anew` });
  return files;
}

export async function saveLedger(root: Root, entries: readonly LedgerEntry[]): Promise<void> {
  // Parsing puts the keys in one order, so that equal ledgers have equal bytes.
  const text = JSON.stringify(Stored.parse({ version: FORMAT_VERSION, files: entries }));
  const located = await root.locate(STORED.ledger);
  if (text === (await root.readText(STORED.ledger))) await discardStaged(located);
  else await writeFileAtomic(located, text, { mode: 0o600 });
}
