import { describeBuild, runProgram } from "@nodeboot/daemon";
import { type Command, commandFor, helpFor } from "./commands/command-line.ts";
import { createContext } from "./commands/context.ts";
import { FLAGS } from "./options.ts";

const PLAN = ["root", "conf", "cache", "arch", "kops-release", "dns-server", "task-timeout"] as const;
const DRY_RUN = ["dryrun", "target"] as const;

// Each command imports only what it needs, which keeps the join quick to start and the agent small.
const COMMANDS: readonly Command[] = [
  {
    name: "",
    summary: "join, and with --daemon stay on as an agent; on an EKS node, --daemon only checks its health",
    flags: [
      ...PLAN,
      ...DRY_RUN,
      "retries",
      "output",
      "show-content",
      "certificate-lifetime",
      "daemon",
      "metrics-file",
      "metrics-address",
      "repair-conditions",
      "hand-over",
      "install-systemd-unit",
    ],
    run: async (context, runtime) => (await import("./commands/start.ts")).start(context, runtime),
  },
  {
    name: "watch",
    summary: "check the node's health and report it, beside kOps's own nodeup, changing nothing",
    flags: [
      "root",
      "conf",
      "dns-server",
      "show-content",
      "metrics-file",
      "metrics-address",
      "repair-conditions",
      "install-systemd-unit",
    ],
    logsBuild: true,
    run: async (context, runtime) => (await import("./commands/start.ts")).startWatching(context, runtime),
  },
  {
    name: "status",
    summary: "check whether the node is healthy now, and show how this boot's join went",
    flags: ["root", "conf", "dns-server", "output", "timeline"],
    run: async ({ settings, host }, runtime) =>
      (await import("./commands/status.ts")).showStatus(settings, await host(true), runtime),
  },
  {
    name: "doctor",
    summary: "find the first check that fails between this machine and the cluster, changing nothing",
    flags: [...PLAN, "output"],
    run: async ({ settings, host }, runtime) =>
      (await import("./commands/doctor.ts")).runDoctor(settings.output, await host(true), runtime),
  },
  {
    name: "bundle",
    operand: "FILE.tar.gz",
    summary: "write what a ticket needs, with secrets left out; - writes it to stdout",
    flags: [...PLAN, "show-content"],
    run: async ({ settings, host, operand }, runtime) =>
      (await import("./commands/bundle.ts")).writeBundle(operand, await host(settings["show-content"]), runtime),
  },
  {
    name: "bake",
    operand: "nodeupconfig.yaml",
    summary: "install the assets, packages and container images of a config, for an AMI",
    flags: ["root", "cache", "arch", "kops-release", "task-timeout", ...DRY_RUN, "user-data", "image"],
    logsBuild: true,
    run: async ({ settings, services, operand }, runtime) =>
      (await import("./commands/bake.ts")).bake(operand, settings, await services(), runtime),
  },
  {
    name: "renew",
    summary: "renew a control plane's certificates now, and restart what reads them",
    flags: [...PLAN, "certificate-lifetime"],
    logsBuild: true,
    run: async ({ settings, services }, runtime) =>
      (await import("./commands/renew.ts")).renewNow(settings, await services(), runtime),
  },
  {
    name: "launch",
    summary: "start the join ahead of user data, on a baked image",
    flags: ["root", "conf"],
    logsBuild: true,
    run: async ({ settings, services }, runtime) =>
      (await import("./commands/launch.ts")).launch(settings, await services(), runtime),
  },
  {
    name: "token",
    summary: "print an ExecCredential for an EKS cluster, from the instance's role",
    flags: ["cluster-name"],
    run: async ({ settings }, runtime) =>
      (await import("./commands/token.ts")).printToken(settings["cluster-name"], runtime),
  },
];

// Making keys, inflating and flushing each hold a thread for long, and Node's four would leave none for small files.
process.env.UV_THREADPOOL_SIZE ??= "10";

void runProgram({
  name: "nodeup",
  flags: FLAGS,
  help: (operands) => helpFor(COMMANDS, operands),
  async run(options, operands, runtime) {
    // An agent hears a reload only once it is up, and until then has nothing to reload.
    if (options.daemon || operands[0] === "watch") process.on("SIGHUP", () => {});
    // Directories get the modes that we name, whatever the caller's umask.
    process.umask(0o022);
    const { name, logsBuild, run } = commandFor(COMMANDS, operands, options);
    if ((logsBuild ?? !name) && !runtime.reexec.inherited) runtime.log.info(describeBuild("nodeup"));
    return (await run(await createContext(options, operands[1] ?? "", runtime), runtime)) ?? 0;
  },
});
