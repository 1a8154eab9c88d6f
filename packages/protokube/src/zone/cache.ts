import { errorMessage, type Log } from "@nodeboot/daemon";
import * as z from "zod/mini";
import type { StoredText } from "../effects.ts";

const VERSION = 1;

const ENTRY = z.object({
  record: z.string(),
  zoneId: z.string().check(z.regex(/^\w+$/)),
  zoneName: z.string(),
  /** The name in `--zone` when the zone was chosen. Another rule may choose another zone. */
  rule: z.optional(z.string()),
  /** Wall time in ms. */
  foundAt: z.number(),
});
const FILE = z.object({ version: z.literal(VERSION), zones: z.array(ENTRY) });

export type CachedZone = z.infer<typeof ENTRY>;

// The cache only saves calls, so no fault in it may keep the record from being written.

export async function loadZones(store: StoredText, log: Log): Promise<CachedZone[]> {
  let fault = `it is not a version ${VERSION} zone cache`;
  try {
    const text = await store.read();
    if (text === undefined) return [];
    const parsed = FILE.safeParse(JSON.parse(text));
    if (parsed.success) return parsed.data.zones;
  } catch (error) {
    fault = errorMessage(error);
  }
  log.warn({ code: "ZONE_CACHE_DAMAGED", message: `ignoring ${store.path}: ${fault}`, hint: "none; it is rebuilt" });
  return [];
}

export async function saveZones(store: StoredText, zones: readonly CachedZone[], log: Log): Promise<void> {
  try {
    await store.write(`${JSON.stringify({ version: VERSION, zones }, undefined, 2)}\n`);
  } catch (error) {
    log.warn({
      code: "ZONE_CACHE_UNWRITABLE",
      message: `cannot write ${store.path}: ${errorMessage(error)}`,
      hint: "make --state-dir writable, or each start will list the zones",
    });
  }
}
