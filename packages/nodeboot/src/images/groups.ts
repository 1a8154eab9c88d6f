import { errorMessage, oneLine, redact } from "@nodeboot/daemon";
import { groupFolder } from "@nodeboot/kops";
import pLimit from "p-limit";
import type { Settings } from "../flags.ts";
import { type Ami, describeAmi } from "./ami.ts";
import type { Aws } from "./aws.ts";
import { LaunchReader } from "./launch.ts";
import { type BakeInputs, type Needs, needsOf } from "./needs.ts";
import { type Folder, readCluster, readGroup, type StoredCluster } from "./store.ts";

const READS_AT_ONCE = 16;

export interface Group {
  readonly cluster: string;
  readonly name: string;
  readonly region: string;
  readonly ami: Ami;
  readonly inputs: BakeInputs;
  readonly needs: Needs;
}

/** A store, cluster or group for which no image could be chosen. */
export interface Uncovered {
  readonly what: string;
  readonly why: string;
}

/** Reads every group that it can, and says why for the rest. */
export async function readGroups(
  stores: readonly Folder[],
  { cluster: only, distribution }: Settings,
  aws: Aws,
  signal: AbortSignal,
): Promise<{ groups: Group[]; uncovered: Uncovered[] }> {
  const [slot, launches] = [pLimit(READS_AT_ONCE), new LaunchReader(aws, signal)];
  const uncovered: Uncovered[] = [];
  const each = async <Item, Found>(
    items: readonly Item[],
    nameOf: (item: Item) => string,
    read: (item: Item) => Promise<Found[]>,
  ): Promise<Found[]> => {
    const readOne = (item: Item): Promise<Found[]> =>
      read(item).catch((error: unknown) => {
        signal.throwIfAborted();
        uncovered.push({ what: nameOf(item), why: oneLine(redact(errorMessage(error)), 600) });
        return [];
      });
    return (await slot.map(items, readOne)).flat();
  };

  const clusterFolders = async (store: Folder): Promise<Folder[]> => {
    const { files, folders } = await store.list();
    if (files.includes("config") && folders.includes("instancegroup")) return [store];
    if (folders.length === 0) throw new Error("it holds no cluster");
    return folders.filter((name) => !only || name === only).map((name) => store.within(name));
  };
  const groupNames = async (folder: Folder): Promise<{ cluster: StoredCluster; name: string }[]> => {
    // A folder without groups is not a cluster's, and nothing in it is opened.
    const { files } = await folder.within("instancegroup").list();
    const cluster = files.length > 0 ? await readCluster(folder) : undefined;
    return cluster && (!only || cluster.name === only) ? files.map((name) => ({ cluster, name })) : [];
  };
  const group = async ({ cluster, name }: { cluster: StoredCluster; name: string }): Promise<Group[]> => {
    const stored = await readGroup(cluster, name);
    if (!stored) return [];
    const config = await cluster.folder.read(`${groupFolder(name, stored.role)}/nodeupconfig.yaml`);
    if (!config) throw new Error("the store has no nodeupconfig.yaml for it; run `kops update cluster --yes`");
    const launch = await launches.read(cluster, stored);
    const [ami, inputs] = [
      describeAmi(launch.ami, cluster.region, distribution),
      { config, userData: launch.userData },
    ];
    const needs = await needsOf(inputs, stored.role, ami);
    return [{ cluster: cluster.name, name, region: cluster.region, ami, inputs, needs }];
  };

  const folders = await each(stores, ({ url }) => url, clusterFolders);
  const distinct = [...new Map(folders.map((folder) => [folder.url, folder])).values()];
  const names = await each(distinct, ({ url }) => url, groupNames);
  const groups = await each(names, ({ cluster, name }) => `${cluster.name}/${name}`, group);
  return { groups, uncovered: uncovered.sort((a, b) => a.what.localeCompare(b.what)) };
}
