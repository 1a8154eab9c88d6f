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
  /** The Auto Scaling group's name. */
  readonly group: string;
  /** Absent for a Ready node whose config the controller will not serve and that we have not saved. */
  readonly planned?: Planned;
}

export interface Planned extends Planning {
  readonly state: NodeState;
  readonly stateIsSaved: boolean;
  readonly certificates: CertificateStore;
}

/** From the boot config to a whole plan. It changes nothing but another instance's identity, and that only if allowed. */
export async function prepare(boot: WorkerBoot, run: Run, mayDiscard: boolean): Promise<Prepared> {
  const { world, executor, arch, keys, signal } = run;
  const { root, imds, log } = world;
  let previous: string[] = [];
  const step = <T>(id: string, work: (attempt: Attempt) => Promise<T>, loggedAs?: string): Promise<T> => {
    const job = { id, after: previous, loggedAs, run: work };
    previous = [id];
    return runJob(job, executor, signal);
  };

  const identity = await step("InstanceIdentity", (attempt) => readIdentity(imds, attempt.signal));
  const aws = createAwsApi({ ...world, region: identity.region });
  const stored = await loadNodeState(root, log);
  const owner = await previousOwner(root, stored, identity);
  if (owner && mayDiscard) await step("ForeignIdentity", (attempt) => discardIdentity(owner, world, attempt.signal));
  const saved = !owner && stored && configHash(stored.config.text) === boot.NodeupConfigHash ? stored : undefined;

  const controller = new ControllerSession(boot, identity, world);
  const served =
    saved?.config ?? (await step("NodeConfig", (attempt) => controller.fetchConfig(attempt), BOOTSTRAP_TASK));
  if (served === ALREADY_READY) return { identity, aws, group: `${boot.InstanceGroupName}.${boot.ClusterName}` };
  log.info(saved ? "using the saved config" : "received the config from kops-controller, and its hash matches");

  const inputs = { boot, identity, arch, aws, mayHandOver: run.mayHandOver, savedType: saved?.instanceType };
  const { config, facts, plan } = await step("Plan", (attempt) => planFrom(served, inputs, world, attempt.signal));
  const { instanceType } = facts;

  const state = {
    instanceId: identity.instanceId,
    config: served,
    credentials: saved?.credentials ?? {},
    instanceType,
  };
  const stateIsSaved = saved !== undefined && saved.instanceType === instanceType;
  const requests = plan.tasks.flatMap((task) => (task.kind === "certificates" ? task.requests : []));
  const certificates = new CertificateStore({ root, controller, keys, nodeName: facts.nodeName, requests }, state);
  const group = `${boot.InstanceGroupName}.${config.ClusterName}`;
  return { identity, aws, group, planned: { config, facts, plan, state, stateIsSaved, certificates } };
}
