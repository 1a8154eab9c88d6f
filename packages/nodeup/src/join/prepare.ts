import { type AwsApi, createAwsApi, type InstanceIdentity, readIdentity } from "@nodeboot/aws";
import { configHash } from "@nodeboot/kops";
import { type Attempt, type ExecutorSettings, runJob } from "../executor/executor.ts";
import type { Arch } from "../facts/index.ts";
import type { KeyPool } from "../pki/keys.ts";
import { BOOTSTRAP_TASK } from "../plan/task.ts";
import { loadNodeState, type NodeState } from "../state/node-state.ts";
import { CertificateStore } from "./certificate-store.ts";
import type { WorkerBoot } from "./config-files.ts";
import { ALREADY_READY, ControllerSession } from "./controller-session.ts";
import { discardIdentity, previousOwner } from "./identity.ts";
import { planFrom, type Planning } from "./planning.ts";
import type { World } from "./world.ts";

export interface Run {
  readonly world: World;
  readonly executor: ExecutorSettings;
  readonly arch: Arch;
  readonly keys: KeyPool;
  readonly signal: AbortSignal;
  /** kOps's own nodeup will take over if this run is refused. */
  readonly mayHandOver?: boolean;
}

export interface Prepared {
  readonly identity: InstanceIdentity;
  readonly aws: AwsApi;
  readonly controller: ControllerSession;
  /** The Auto Scaling group's name. */
  readonly group: string;
  /** What an earlier run saved on this instance, for whichever config. */
  readonly saved: NodeState | undefined;
  /** Absent for a Ready node whose config the controller will not serve and that we have not saved. */
  readonly planned?: Planned;
  /** Runs a job after the steps so far. */
  readonly step: <T>(id: string, work: (attempt: Attempt) => Promise<T>, loggedAs?: string) => Promise<T>;
  readonly planFor: (state: NodeState) => Promise<Planned>;
}

export interface Planned extends Planning {
  readonly state: NodeState;
  readonly certificates: CertificateStore;
}

/** From the boot config to a whole plan. It changes nothing but another instance's identity, and that only if allowed. */
export async function prepare(boot: WorkerBoot, run: Run, mayDiscard: boolean): Promise<Prepared> {
  const { world, executor, arch, keys, signal, mayHandOver } = run;
  const { root, imds, log } = world;
  let previous: string[] = [];
  const step: Prepared["step"] = (id, work, loggedAs) => {
    const job = { id, after: previous, loggedAs, run: work };
    previous = [id];
    return runJob(job, executor, signal);
  };

  const identity = await step("InstanceIdentity", (attempt) => readIdentity(imds, attempt.signal));
  const aws = createAwsApi({ ...world, region: identity.region });
  const stored = await loadNodeState(root, log);
  const owner = await previousOwner(root, stored, identity);
  if (owner && mayDiscard) await step("ForeignIdentity", (attempt) => discardIdentity(owner, world, attempt.signal));
  const saved = owner ? undefined : stored;
  const current =
    saved && !saved.adopted && configHash(saved.config.text) === boot.NodeupConfigHash ? saved : undefined;
  const controller = new ControllerSession(boot, identity, world);

  const planFor = async (from: NodeState): Promise<Planned> => {
    const itsBoot = from.boot ? (JSON.parse(from.boot) as WorkerBoot) : boot;
    const inputs = { boot: itsBoot, identity, arch, aws, mayHandOver, savedType: from.instanceType };
    const planning = await step("Plan", (attempt) => planFrom(from.config, inputs, world, attempt.signal));
    const { nodeName, instanceType } = planning.facts;
    const state = { ...from, instanceType };
    const requests = planning.plan.tasks.flatMap((task) => (task.kind === "certificates" ? task.requests : []));
    const certificates = new CertificateStore({ root, controller, keys, nodeName, requests }, state);
    return { ...planning, state, certificates };
  };

  const common = { identity, aws, controller, saved, step, planFor };
  const config =
    current?.config ?? (await step("NodeConfig", (attempt) => controller.fetchConfig(attempt), BOOTSTRAP_TASK));
  if (config === ALREADY_READY) return { ...common, group: `${boot.InstanceGroupName}.${boot.ClusterName}` };
  log.info(current ? "using the saved config" : "received the config from kops-controller, and its hash matches");

  const state = current ?? { instanceId: identity.instanceId, config, credentials: {} };
  const planned = await planFor({ ...state, boot: JSON.stringify(boot) });
  return { ...common, group: `${boot.InstanceGroupName}.${planned.config.ClusterName}`, planned };
}
