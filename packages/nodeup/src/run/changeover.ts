import { rm } from "node:fs/promises";
import { classify, entryAt, SILENT_LOG } from "@nodeboot/daemon";
import { capabilitiesOf, parseNodeupConfig } from "@nodeboot/kops";
import {
  accepting,
  buildPlan,
  KUBELET_KUBECONFIG,
  layoutOf,
  type Leftover,
  type Plan,
  specOf,
  type Task,
  unitId,
  withRemovals,
} from "@nodeboot/plan";
import pLimit from "p-limit";
import { isAsPackaged, isPackaged } from "../apply/packaged-files.ts";
import { readReceipt } from "../apply/receipts.ts";
import { entriesOf, inTransit } from "../state/ledger-entries.ts";
import { atWrittenFile, withPlace } from "../state/ledger-places.ts";
import { type LedgerEntry, loadLedger, saveLedger } from "../state/ledger.ts";
import { loadNodeState } from "../state/node-state.ts";
import { contentId, discardOriginalsExcept, keepOriginal, originalOf } from "../state/originals.ts";
import { STORED } from "../state/stored-files.ts";
import type { Services } from "../system/services.ts";

/** Every image has these, though no package lists them. */
const SYSTEM_FILES =
  /^\/etc\/(environment|fstab|hosts|hostname|resolv\.conf|nsswitch\.conf|profile|passwd|group|shadow|ssh\/sshd_config|default\/\w+|pam\.d\/[\w-]+)$/;

type Machine = Pick<Services, "root" | "exec" | "log">;

export interface Changeover {
  /** The plan's tasks, and those that undo what it no longer holds. */
  readonly tasks: readonly Task[];
  /** The hashes of contents that we generated, and that hold no secret and nothing of the operator's own. */
  readonly harmless: ReadonlySet<string>;
  /** Call before the config is saved and before any task runs, so that a kill loses nothing. */
  begin(): Promise<void>;
  /** Call once every task has run. */
  end(): Promise<void>;
}

/** Compares a plan with what earlier runs wrote. It only reads, and must do so before a new config is saved. */
export async function planChangeover(plan: Plan, machine: Machine, signal: AbortSignal): Promise<Changeover> {
  const { root, log } = machine;
  // By place, because /lib/x and /usr/lib/x are one file.
  const byPlace = async (entries: readonly LedgerEntry[]): Promise<Map<string, LedgerEntry>> =>
    new Map(await pLimit(32).map(entries, async (entry) => [await root.locateEntry(entry.path), entry] as const));
  const stored = (await loadLedger(root, log)) ?? (await inheritedEntries(plan, machine));
  const known = await byPlace(await pLimit(32).map(stored, (entry) => atWrittenFile(root, entry, signal)));
  const wanted = await byPlace(entriesOfPlan(plan));
  for (const [place, entry] of wanted) wanted.set(place, withPlace(root, entry, place, known.get(place)));
  const dropped = [...known].flatMap(([place, entry]) => (wanted.has(place) ? [] : entry));
  const during = [...wanted].map(([place, entry]) => inTransit(known.get(place), entry));

  const unsettled = new Map(during.flatMap(({ path, settled, hashes }) => (settled ? [] : [[path, hashes] as const])));
  const tasks = plan.tasks.map((task) =>
    task.kind === "file" && unsettled.has(task.path) ? { ...task, keepsOtherThan: unsettled.get(task.path) } : task,
  );
  const toUndo = await withoutEditedMembers(withoutThoseInUse(dropped, plan), plan, machine, signal);
  const leftovers = await pLimit(4).map(toUndo, (entry) => asLeftover(entry, plan, machine, signal));
  // What a package has put over a file of ours is about to be overwritten, and is the original from now on.
  const isUpgraded = async (place: string, { path }: LedgerEntry): Promise<boolean> => {
    const [written, present] = [known.get(place)?.hashes, await contentId(place, signal)];
    if (!written || present === undefined || written.includes(present)) return false;
    return isAsPackaged(path, plan.input.facts.distribution, { ...machine, signal });
  };

  return {
    tasks: withRemovals(tasks, leftovers),
    harmless: new Set(
      [...known.values()].flatMap(({ hashes = [], fromUser, secret }) => (fromUser || secret ? [] : hashes)),
    ),
    async begin() {
      const hasOriginals = await root.exists(STORED.originals);
      await pLimit(32).map(wanted, async ([place, entry]) => {
        const { path, hashes } = entry;
        if (!hashes || (known.has(place) && !(await isUpgraded(place, entry)))) return;
        if (hasOriginals) await rm(await originalOf(root, entry), { force: true });
        if (entryAt(place)) await keepOriginal(root, path);
      });
      await saveLedger(root, [...during, ...dropped]);
    },
    async end() {
      const entries = [...wanted].map(([place, entry]) => ({ ...entry, inherited: known.get(place)?.inherited }));
      await saveLedger(root, entries);
      await discardOriginalsExcept(root, entries);
    },
  };
}

/** A unit's file is known by its place, which differs between distributions. */
function entriesOfPlan({ tasks, input }: Plan, inherited = false): LedgerEntry[] {
  const { units } = layoutOf(input.facts.distribution);
  const names = new Map<string, string>(
    tasks.flatMap((task) => (task.kind === "unit" ? [[`${units}/${task.name}`, task.name] as const] : [])),
  );
  return entriesOf(tasks, inherited).map((entry) =>
    names.has(entry.path) ? { ...entry, unit: names.get(entry.path) } : entry,
  );
}

/** What a nodeup that kept no ledger, ours or kOps's, has written here. */
async function inheritedEntries(plan: Plan, { root, log }: Machine): Promise<LedgerEntry[]> {
  const saved = await loadNodeState(root, SILENT_LOG);
  if (!saved) return (await root.exists(KUBELET_KUBECONFIG)) ? entriesOfPlan(plan, true) : [];
  try {
    const parsed = parseNodeupConfig(saved.config.text);
    const { config, secrets } = specOf(accepting(SILENT_LOG)(parsed, "the saved config"), saved.config);
    return entriesOfPlan(
      buildPlan({ ...plan.input, config, secrets, release: capabilitiesOf(saved.release?.name ?? "1.36") }),
      true,
    );
  } catch (error) {
    log.warn(classify(error).within("files that only the previous config held are left, as it cannot be planned"));
    return entriesOfPlan(plan, true);
  }
}

/** With `skipInstall`, the containerd that we installed is the image's own from then on, and needs its files. */
function withoutThoseInUse(dropped: readonly LedgerEntry[], { tasks }: Plan): LedgerEntry[] {
  const inUse = dropped.flatMap(({ unit, fromUser }) =>
    unit && !fromUser && isWanted(unit, tasks) ? unitId(unit) : [],
  );
  return dropped.filter(({ path, readers }) => /\.d\/[^/]+$/.test(path) || !readers.some((id) => inUse.includes(id)));
}

/** An archive takes its member's path back, and repairs what is there as it does any binary. So it is not "left". */
async function withoutEditedMembers(
  dropped: readonly LedgerEntry[],
  { tasks }: Plan,
  { root }: Machine,
  signal: AbortSignal,
): Promise<readonly LedgerEntry[]> {
  if (dropped.length === 0) return dropped;
  const receipts = await Promise.all(tasks.flatMap((task) => (task.kind === "archive" ? readReceipt(root, task) : [])));
  const members = new Set(receipts.flatMap((files = []) => files.map(({ path }) => path)));
  const rest: LedgerEntry[] = [];
  for (const entry of dropped) {
    const present = members.has(entry.path) && (await contentId(await root.locateEntry(entry.path), signal));
    if (present === false || entry.hashes?.includes(present ?? "")) rest.push(entry);
  }
  return rest;
}

function isWanted(unit: string, tasks: readonly Task[]): boolean {
  return tasks.some((task) => task.kind === "unit" && task.name === unit && task.running !== false);
}

async function asLeftover(entry: LedgerEntry, plan: Plan, machine: Machine, signal: AbortSignal): Promise<Leftover> {
  const { path, place, hashes, readers, unit, settled, inherited } = entry;
  const { root } = machine;
  const belongsToSystem =
    inherited === "shipped" ||
    (inherited === "unknown" && SYSTEM_FILES.test(path)) ||
    // A package may have come after the file. A key is ours whatever claims its path.
    (hashes !== undefined && (await isPackaged(path, plan.input.facts.distribution, { ...machine, signal })));
  const leftover = { path, place, hashes, readers, belongsToSystem };
  // A unit that the image had before us is not ours to stop.
  if (!unit || belongsToSystem || isWanted(unit, plan.tasks)) return leftover;
  if (await contentId(await originalOf(root, entry), signal)) return leftover;
  const written = settled || hashes?.includes((await contentId(await root.locateEntry(path), signal)) ?? "");
  return written ? { ...leftover, retires: unit } : leftover;
}
