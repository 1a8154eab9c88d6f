import { stat } from "node:fs/promises";
import { isSea } from "node:sea";
import {
  type Notifier,
  preferSmallToFast,
  runProgram,
  type Runtime,
  skipOptimisers,
  unlessMissing,
  usageError,
} from "@nodeboot/daemon";
import type { Order, Passes } from "./agent/passes.ts";
import { Root } from "./host/root.ts";
import type { World } from "./join/world.ts";
import { FLAGS, flagsForUnit, type Options } from "./options.ts";
import { KeyPool } from "./pki/keys.ts";

// Each command imports only what it needs, which keeps the join quick to start and the agent small.

const USAGE = `nodeup sets up a kOps worker on EC2 and joins it to its cluster.

Usage:
  nodeup [flags]     join, and with --daemon stay on as an agent
  nodeup status      the phase, each task's time and last error, and the certificates' days left
  nodeup doctor      find the first broken link between this machine and the cluster, changing nothing
  nodeup bake FILE   install the assets and packages of a nodeupconfig.yaml, for an image
  nodeup launch      start the join ahead of user data, on a baked image`;

/** kubelet's two and kube-proxy's. */
const USUAL_KEYS = 3;

/** The command that starts this program. */
const SELF = [process.execPath, ...(isSea() ? [] : process.argv.slice(1, 2))] as const;

// Making keys, inflating and flushing each hold a thread for long, and Node's four would leave none for small files.
process.env.UV_THREADPOOL_SIZE ??= "10";

void runProgram({
  name: "nodeup",
  usage: USAGE,
  flags: FLAGS,
  async run(options, operands, runtime) {
    // Directories get the modes that we name, whatever the caller's umask.
    process.umask(0o022);
    const root = new Root(options.root ?? "/");
    if (!(await unlessMissing(stat(root.directory)))?.isDirectory())
      throw usageError(`--root: ${root.directory} is not a directory`);
    const world = async (): Promise<World> => (await import("./real-world.ts")).realWorld(root, options, runtime);

    const command = operands.join(" ");
    if (options.timeline && command !== "status") throw usageError("--timeline belongs to `nodeup status`");
    if (command === "status") return (await import("./commands/status.ts")).showStatus(options, root, runtime);
    if (command === "doctor") return (await import("./doctor/index.ts")).runDoctor(options, await world(), runtime);
    const dryrun = options.dryrun || options.target === "dryrun";
    if (operands[0] === "bake") {
      const [, configPath, ...extra] = operands;
      if (!configPath || extra.length > 0) throw usageError("bake takes one nodeupconfig.yaml");
      await (await import("./commands/bake.ts")).bake(configPath, options, dryrun, await world(), runtime);
      return 0;
    }
    if (command === "launch") {
      if (dryrun) throw usageError("launch has no dry run");
      await (await import("./commands/launch.ts")).launch(options, await world(), runtime);
      return 0;
    }
    if (command) throw usageError(`unknown command "${command}"`);

    const passesFor = async (notifier: Pick<Notifier, "status" | "alive">, joining: boolean): Promise<Passes> => {
      const keys = new KeyPool();
      if (joining) keys.prepare(USUAL_KEYS);
      const passes = await (await import("./join/local-passes.ts")).localPasses(options, keys, await world(), notifier);
      // Last, since Node's own modules lose their code cache once a flag has changed.
      skipOptimisers();
      return passes;
    };
    if (options["hand-over"] && !options.daemon) throw usageError("--hand-over needs --daemon");
    if (options["install-systemd-unit"]) {
      const command = [...SELF, ...flagsForUnit(options), "--daemon"];
      await (await import("./commands/install.ts")).installUnit(command, dryrun, await world(), runtime);
    } else if (dryrun) {
      await (await import("./commands/dryrun.ts")).dryRun(options, await world(), runtime);
    } else if (options["agent-order"]) {
      const order = JSON.parse(options["agent-order"]) as Order;
      const { serveOrder } = await import("./agent/serve-order.ts");
      await serveOrder(order, (notifier) => passesFor(notifier, order.pass === "converge"), runtime);
    } else if (options.daemon) {
      await stayOn(root, options, runtime);
    } else {
      const passes = await passesFor(runtime.notifier, true);
      const { summary, transition } = await passes.converge({ once: false }, runtime.signal);
      runtime.notifier.ready(summary);
      if (transition && !(await passes.completeHook(transition, runtime.signal))) {
        runtime.log.info(`${transition.group} has no lifecycle action waiting for this instance`);
      }
    }
    return 0;
  },
});

async function stayOn(root: Root, options: Options, runtime: Runtime): Promise<void> {
  const [{ runAgent }, { childPasses }, { realSenses }] = await Promise.all([
    import("./agent/agent.ts"),
    import("./agent/child-passes.ts"),
    import("./agent/senses.ts"),
  ]);
  preferSmallToFast();
  const passes = childPasses(SELF, process.argv.slice(2), runtime);
  const handOver = options["hand-over"]
    ? (await import("./agent/hand-over.ts")).handOverIn(root, options.root !== undefined, runtime)
    : undefined;
  const onReload = (listener: () => void): unknown => process.on("SIGHUP", listener);
  await runAgent({ passes, senses: realSenses(root, runtime), handOver, onReload }, runtime);
}
