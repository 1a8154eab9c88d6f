import { withTimeout } from "@nodeboot/daemon";
import { type Container, Cri } from "../../system/cri.ts";
import { input, type NodeView } from "../check.ts";
import { containerdSettings } from "../machine/settings.ts";
import { onSystem } from "../machine/units.ts";

const TIMEOUT_MS = 10_000;
/** kubelet starts a container within this long of making it. Until then the one before it says how the pod is. */
const STARTS_WITHIN_MS = 15_000;

/** Skips the check under `--root`. */
export async function askCri<T>(node: NodeView, ask: (cri: Cri, signal: AbortSignal) => Promise<T>): Promise<T> {
  const { root, clock, signal } = onSystem(node);
  const cri = new Cri(await root.locate((await containerdSettings(node)).socket));
  return withTimeout(clock, TIMEOUT_MS, signal, (signal) => ask(cri, signal));
}

export const runtimeConditions = input((node) => askCri(node, (cri, signal) => cri.conditions(signal)));

/** The newest container of each name in each pod of a namespace, newest first. */
export async function containersIn(namespace: string, node: NodeView): Promise<Container[]> {
  const all = await askCri(node, (cri, signal) => cri.containers(namespace, signal));
  const rank = ({ state, attempt, createdAt }: Container): number =>
    state === "created" && node.clock.now() - createdAt < STARTS_WITHIN_MS ? -1 : attempt;
  return all
    .sort((a, b) => rank(b) - rank(a))
    .filter((one, index) => index === all.findIndex(({ pod, name }) => pod === one.pod && name === one.name))
    .sort((a, b) => b.createdAt - a.createdAt);
}

export const systemContainers = input((node) => containersIn("kube-system", node));
