import { DaemonError, type Log, type Runtime } from "@nodeboot/daemon";
import { configHash } from "@nodeboot/kops";
import { readBootConfig, type WorkerBoot } from "../join/config-files.ts";
import { holdsValidCredentials } from "../join/identity.ts";
import type { World } from "../join/world.ts";
import { DEFAULT_CONF, type Options } from "../options.ts";
import { loadNodeState, type NodeState } from "../state/node-state.ts";
import { checkApiServer } from "./api-server.ts";
import { checkAssets } from "./assets.ts";
import { checkAuthentication, checkKeypair } from "./authentication.ts";
import { Chain } from "./chain.ts";
import { type Examination, type NodeExamination, trueTime } from "./examination.ts";
import { checkHash } from "./hash.ts";
import { checkClock, checkCredentials, checkImds } from "./instance.ts";
import { checkKubelet } from "./kubelet.ts";
import { checkReach } from "./reach.ts";

const QUIET: Log = { debug: () => {}, info: () => {}, warn: () => {}, error: () => {} };

/** Tries each link of the join once, going on past a failure wherever it can. It changes nothing. */
export async function runDoctor(options: Options, world: World, { signal, print }: Runtime): Promise<number> {
  const chain = new Chain();
  await examine({ chain, options, world: { ...world, log: QUIET }, signal });
  const checkup = chain.conclude(signal);
  print(checkup.render(options.output));
  return checkup.firstBroken ? 1 : 0;
}

async function examine(exam: Examination): Promise<void> {
  const { chain, world } = exam;
  const files = await chain.attempt("config", () => checkConfig(exam));
  const [identity, endpoints] = await Promise.all([
    chain.attempt("IMDS", () => checkImds(exam)),
    files ? checkReach(files.boot, exam) : [],
  ]);
  const role = identity && (await chain.attempt("credentials", () => checkCredentials(exam)));
  checkClock(exam, undefined);
  if (!files || !identity) return;

  const { boot, stored } = files;
  const node: NodeExamination = { ...exam, boot, identity };
  const ours = stored?.instanceId === identity.instanceId ? stored : undefined;
  const saved = ours && configHash(ours.config.text) === boot.NodeupConfigHash ? ours : undefined;
  const joined = await chain.attempt("kubelet", () =>
    holdsValidCredentials(world.root, identity, boot.ConfigServer.CACertificates, trueTime(world)),
  );
  const answers = role && endpoints.length > 0 ? await checkAuthentication(endpoints, { role, joined }, node) : [];
  const planned = await chain.attempt("hash", () => checkHash(answers, saved, node));
  if (planned) await checkKeypair(answers, planned.plan, node);
  // With a saved config that user data no longer names, nodeup needs the controller now.
  if (joined && saved === ours) {
    chain.excuse(
      ["DNS", "port", "TLS", "authentication"],
      "this node has joined, so this matters only for the next join",
    );
  }

  const checkNode = async (): Promise<void> => {
    const login = await chain.attempt("kubelet", () => checkKubelet(stored, planned?.facts.warming ?? false, node));
    if (login) await chain.attempt("API server", () => checkApiServer(login, planned?.config.KubernetesVersion, node));
  };
  await Promise.all([planned && chain.attempt("assets", () => checkAssets(planned.plan, node)), checkNode()]);
}

async function checkConfig(exam: Examination): Promise<{ boot: WorkerBoot; stored: NodeState | undefined }> {
  const { chain, options, world } = exam;
  const log: Log = {
    ...QUIET,
    warn: ({ code, message, hint }) => chain.warn("config", new DaemonError(code, message, { retryable: true, hint })),
  };
  const path = options.conf ?? (await world.root.locate(DEFAULT_CONF));
  chain.pass("config", `${path} is valid`);
  return { boot: await readBootConfig(path, log), stored: await loadNodeState(world.root, log) };
}
