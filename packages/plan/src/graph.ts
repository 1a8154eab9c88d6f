import { DaemonError } from "@nodeboot/daemon";

export interface GraphNode {
  readonly id: string;
  readonly after: readonly string[];
  /** Paths that nothing else may write. */
  readonly writes?: readonly string[];
}

/** A function to call as each node ends. It returns those that now wait for nothing. */
export function releaser<Node extends GraphNode>(nodes: readonly Node[]): (id: string) => Node[] {
  const dependents = new Map<string, { node: Node; blockers: Set<string> }[]>(nodes.map(({ id }) => [id, []]));
  for (const node of nodes) {
    const blockers = new Set(node.after);
    for (const id of blockers) dependents.get(id)?.push({ node, blockers });
  }
  return (id) =>
    (dependents.get(id) ?? []).flatMap(({ node, blockers }) =>
      blockers.delete(id) && blockers.size === 0 ? node : [],
    );
}

/** Refuses a graph that could not run to its end, or whose result would depend on timing. */
export function checkGraph(nodes: readonly GraphNode[]): void {
  const faults: string[] = [];
  const ids = new Set<string>();
  const writers = new Map<string, string>();
  for (const { id, writes = [] } of nodes) {
    if (ids.has(id)) faults.push(`two tasks are named "${id}"`);
    ids.add(id);
    for (const path of writes) {
      const other = writers.get(path);
      if (other !== undefined && other !== id) faults.push(`"${other}" and "${id}" both write ${path}`);
      writers.set(path, id);
    }
  }
  for (const { id, after } of nodes) {
    faults.push(...after.filter((name) => !ids.has(name)).map((name) => `"${id}" waits for unknown task "${name}"`));
  }
  const cycle = faults.length === 0 && findCycle(nodes);
  if (cycle) faults.push(`tasks wait for each other: ${cycle.join(" -> ")}`);
  if (faults.length > 0) {
    throw new DaemonError("PLAN_INVALID", `the plan was refused, and nothing was changed: ${faults.join("; ")}`, {
      retryable: false,
      hint: "look for a fileAsset or hook that collides with one of nodeup's own files or units",
    });
  }
}

/** The nodes in an order in which they could run. Those that wait for a cycle are left out. */
export function inOrder<Node extends GraphNode>(nodes: readonly Node[]): Node[] {
  const release = releaser(nodes);
  const ordered = nodes.filter(({ after }) => after.length === 0);
  for (const { id } of ordered) ordered.push(...release(id));
  return ordered;
}

function findCycle(nodes: readonly GraphNode[]): string[] | undefined {
  const waiting = new Map(nodes.map(({ id, after }) => [id, after]));
  for (const { id } of inOrder(nodes)) waiting.delete(id);
  // Whatever is left waits for something else that is left, so any walk ends in a cycle.
  const walk = new Set<string>();
  for (let [id] = waiting.keys(); id !== undefined; id = waiting.get(id)?.find((other) => waiting.has(other))) {
    if (walk.has(id)) return [...[...walk].slice([...walk].indexOf(id)), id];
    walk.add(id);
  }
  return undefined;
}
