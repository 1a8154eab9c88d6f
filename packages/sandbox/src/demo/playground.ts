import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import type { ApiServer } from "../cluster/api-server.ts";
import type { Machine } from "../cluster/machine.ts";
import type { Operator } from "../cluster/operator.ts";
import type { Run } from "../cluster/run.ts";
import type { StoreNode } from "../cluster/store-node.ts";
import type { Worker } from "../cluster/worker.ts";
import type { Sandbox } from "../sandbox.ts";
import { addWorkerWithConsole } from "./fleet.ts";

interface Answer {
  readonly status: number | null;
  readonly output: string;
}
type Undo = () => unknown;

export interface Scene {
  readonly sandbox: Sandbox;
  readonly master: StoreNode;
  readonly worker: Worker;
  readonly api: ApiServer;
  readonly operator: Operator;
  /** Shows a program's log from now on. */
  readonly follow: (name: string, run: Run) => Run;
}

const REMOTE = fileURLToPath(new URL("remote.cjs", import.meta.url));
const RUNC = "/usr/sbin/runc";
const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Leaves both daemons running, and takes commands from another terminal. Resolves at SIGINT or SIGTERM. */
export async function stayUp({ sandbox, master, worker, api, operator, follow }: Scene): Promise<void> {
  const workers: Worker[] = [];
  const metricsOf = (machine: Machine): string => `--metrics-file=${machine.directory}/metrics.prom`;
  const startAgent = (node: Worker): Promise<void> =>
    follow(`worker ${workers.push(node)}`, node.nodeup("--daemon", metricsOf(node)))
      .waitForLog("is configured", Infinity)
      .then(
        () => api.enrol(node),
        () => {},
      );
  follow("protokube", master.protokube(metricsOf(master), "--resync-interval=5"));
  await startAgent(worker);

  const faults: Record<string, [what: string, strike: () => Undo | Promise<Undo>]> = {
    record: [
      "the record is gone, and protokube may not write it; new workers wait",
      () => {
        sandbox.masterRole.deny("route53:ChangeResourceRecordSets");
        sandbox.publish();
        return () => sandbox.masterRole.allow("route53:ChangeResourceRecordSets");
      },
    ],
    controller: [
      "kops-controller is down; new workers wait",
      () => master.controller.stop().then(() => () => master.controller.start()),
    ],
    mirror: ["downloads are refused; new workers wait", () => sandbox.assets.inject({ status: 503 })],
    imds: ["worker 1 gets no instance metadata", () => worker.imds.inject({ status: 403 })],
    runc: [
      "runc is deleted on worker 1",
      () => {
        renameSync(worker.path(RUNC), `${worker.directory}/runc`);
        return () => renameSync(`${worker.directory}/runc`, worker.path(RUNC));
      },
    ],
    api: ["the API server is down", () => api.stop().then(() => () => api.start())],
  };
  const struck = new Map<string, Undo>();
  const shown = async (run: Run): Promise<Answer> => {
    const { status, stdout, stderr } = await run.exited;
    return { status, output: stdout + stderr };
  };
  const script = `${sandbox.directory}/do`;
  const help = [
    ["fleet", `nodeboot fleet --cluster=${sandbox.cluster}; add any of its flags`],
    ["status", "nodeup status on worker 1; add a number for another"],
    ["doctor", "nodeup doctor, likewise"],
    ["bundle", "nodeup bundle, into the folder that you are in"],
    ["protokube status", "the record, as the control plane last saw it"],
    ["protokube doctor", "try each of its permissions and connections"],
    ["worker", "boot another worker"],
    ...Object.entries(faults).flatMap(([name, [what]]) => [
      [`${name} on`, what],
      [`${name} off`, "fix that"],
    ]),
  ]
    .map(([command = "", what]) => `${script} ${command.padEnd(18)} # ${what}\n`)
    .join("");

  const carryOut = async ([cwd = "", command = "", ...rest]: readonly string[]): Promise<Answer> => {
    if (command === "fleet") return shown(operator.fleet(...rest));
    const [argument = ""] = rest;
    const [node, fault] = [
      workers[Number(argument || 1) - 1],
      Object.hasOwn(faults, command) ? faults[command] : undefined,
    ];
    if (node && (command === "status" || command === "doctor")) return shown(node.nodeup(command));
    if (node && command === "bundle") return shown(node.nodeup(command, resolve(cwd, `${node.id}.tar.gz`)));
    if (command === "protokube" && /^(status|doctor)$/.test(argument))
      return shown(master.protokube(argument, `--dns-server=${sandbox.dns.address}`));
    if (command === "worker") {
      void startAgent(await addWorkerWithConsole(sandbox));
      return { status: 0, output: `Worker ${workers.length} boots. See \`${script} status ${workers.length}\`.\n` };
    }
    if (!fault || !/^(on|off)$/.test(argument)) return { status: 2, output: help };
    if (argument === "on" && !struck.has(command)) struck.set(command, await fault[1]());
    if (argument === "off") await struck.get(command)?.();
    if (argument === "off") struck.delete(command);
    return { status: 0, output: argument === "on" ? `Now ${fault[0]}.\n` : "Fixed.\n" };
  };

  const socketPath = `${sandbox.directory}/socket`;
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    void json(socket.on("error", () => {}).iterator({ destroyOnReturn: false }))
      .then((words) => carryOut(words as string[]))
      .catch((error: unknown) => ({ status: 1, output: `${String(error)}\n` }))
      .then((answer) => socket.end(JSON.stringify(answer)));
  });
  await once(server.listen(socketPath), "listening");
  writeFileSync(script, `#!/bin/sh\nexec ${[process.execPath, REMOTE, socketPath].map(quoted).join(" ")} "$@"\n`, {
    mode: 0o755,
  });
  console.log(`\nThe sandbox stays up until Ctrl-C, with its logs here. In another terminal:\n\n${help}`);
  console.log(`cat ${worker.directory}/metrics.prom ${master.directory}/metrics.prom\n`);
  await new Promise((done) => process.on("SIGINT", done).on("SIGTERM", done));
  server.close();
}
