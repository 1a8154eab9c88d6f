import { join } from "node:path";
import type { Instance } from "../cloud/instance.ts";
import type { Controller } from "../controller/controller.ts";
import { Machine, type Surroundings } from "./machine.ts";
import type { Run } from "./run.ts";

export class ControlPlane extends Machine {
  readonly controller: Controller;
  readonly stateDir: string;

  constructor(surroundings: Surroundings, instance: Instance, controller: Controller) {
    super(surroundings, instance);
    this.controller = controller;
    this.stateDir = join(this.directory, "state");
  }

  protokube(...args: string[]): Run {
    return this.runBuilt("protokube", [`--state-dir=${this.stateDir}`], args);
  }

  override async terminate(state?: "terminated" | "stopped"): Promise<void> {
    await super.terminate(state);
    await this.controller.stop();
  }
}
