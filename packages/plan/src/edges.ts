import type { Task, TaskId } from "./task.ts";

/** Tasks to which edges are still being added. */
export class Edges {
  readonly #nodes = new Map<TaskId, { after: Set<TaskId>; triggers: Set<TaskId> }>();
  readonly #tasks: Task[] = [];

  constructor(tasks: readonly Task[]) {
    for (const task of tasks) this.#add(task);
  }

  ofKind(test: (kind: Task["kind"]) => boolean): TaskId[] {
    return this.#tasks.filter(({ kind }) => test(kind)).map(({ id }) => id);
  }

  milestone(id: TaskId, after: readonly TaskId[]): TaskId {
    this.#add({ id, kind: "milestone", after });
    return id;
  }

  wait(id: TaskId, others: readonly TaskId[]): void {
    for (const other of others) if (other !== id) this.#nodes.get(id)?.after.add(other);
  }

  /** The task waits for the others, and acts again when one of them has changed something. */
  react(id: TaskId, others: readonly TaskId[]): void {
    this.wait(id, others);
    for (const other of others) this.#nodes.get(id)?.triggers.add(other);
  }

  toTasks(): Task[] {
    return this.#tasks.map((task) => {
      const { after = [], triggers = new Set<TaskId>() } = this.#nodes.get(task.id) ?? {};
      return { ...task, after: [...after], ...(triggers.size > 0 && { triggers: [...triggers] }) };
    });
  }

  #add(task: Task): void {
    this.#tasks.push(task);
    this.#nodes.set(task.id, { after: new Set(task.after), triggers: new Set(task.triggers) });
  }
}
