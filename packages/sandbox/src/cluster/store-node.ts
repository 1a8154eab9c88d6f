import { join } from "node:path";
import type { Instance } from "../cloud/instance.ts";
import type { ClusterState, Controller } from "../controller/controller.ts";
import { type StoreConfig, storeConfig, type StoreRole } from "../store/config.ts";
import { type ManifestName, manifestPaths, MANIFESTS } from "../store/manifests.ts";
import type { StateStore } from "../store/state-store.ts";
import type { Surroundings } from "./machine.ts";
import type { AnyBootConfig, NodeupConfig } from "./node-config.ts";
import type { Run } from "./run.ts";
import { Worker } from "./worker.ts";

export interface StoreNodeSetup {
  readonly state: ClusterState;
  readonly store: StateStore;
  readonly role: StoreRole;
  /** The role, as the store's paths spell it. */
  readonly folder: string;
  readonly group: string;
  /** What a worker of this group would get. */
  readonly plain: NodeupConfig;
  readonly controller: Controller;
}

/** A control plane or an API server, which nodeup sets up from the state store. */
export class StoreNode extends Worker<AnyBootConfig, StoreConfig> {
  readonly store: StateStore;
  readonly configPath: string;
  readonly manifests: Record<ManifestName, string>;
  readonly controller: Controller;
  /** protokube's. */
  readonly stateDir: string;

  constructor(surroundings: Surroundings, instance: Instance, setup: StoreNodeSetup) {
    const { state, store, role, folder, group, plain, controller } = setup;
    const configPath = `igconfig/${folder}/${group}/nodeupconfig.yaml`;
    const bootConfig = {
      CloudProvider: "aws",
      ClusterName: plain.ClusterName,
      ConfigBase: store.base,
      InstanceGroupName: group,
      InstanceGroupRole: role,
      NodeupConfigHash: "",
    };
    const offer = (text: string): void => {
      store.put(configPath, text);
    };
    super(surroundings, instance, { state, group, config: storeConfig(plain, role, group, store), bootConfig, offer });
    this.store = store;
    this.configPath = configPath;
    this.manifests = manifestPaths(group);
    this.controller = controller;
    this.stateDir = join(this.directory, "state");
    const names = role === "ControlPlane" ? (Object.keys(MANIFESTS) as ManifestName[]) : (["healthcheck"] as const);
    for (const name of names) store.put(this.manifests[name], MANIFESTS[name]);
  }

  protokube(...args: string[]): Run {
    return this.runBuilt("protokube", [`--state-dir=${this.stateDir}`], args);
  }

  override async terminate(state?: "terminated" | "stopped"): Promise<void> {
    await super.terminate(state);
    await this.controller.stop();
  }
}
