import { type Program, type Runtime, usageError } from "@nodeboot/daemon";
import { FLAGS, type Settings } from "./flags.ts";
import { fleet } from "./fleet/command.ts";
import { FLEET_POLICY } from "./fleet/policy.ts";
import { images } from "./images/command.ts";

const USAGE = `nodeboot runs on your own machine, and changes nothing in AWS or Kubernetes.

Usage:
  nodeboot fleet --cluster=NAME    say which of a cluster's instances have not joined, and why
  nodeboot fleet policy            print the IAM policy that this needs
  nodeboot images STATE_STORE...   say which images the clusters there need, and which groups have a stale one

Credentials and the region are found as by the AWS CLI, and the kubeconfig as by kubectl.
The exit status is 0 when all is well, 1 when not, and 2 on a wrong call.`;

type FlagName = keyof Settings;

const ALL = Object.keys(FLAGS) as FlagName[];
const FLAGS_OF: Partial<Record<string, readonly FlagName[]>> = {
  fleet: ALL.filter((name) => name !== "out" && name !== "distribution"),
  images: ["cluster", "region", "profile", "output", "out", "distribution"],
};

export const NODEBOOT: Program<typeof FLAGS> = {
  name: "nodeboot",
  help: ([command = ""]) => ({ usage: USAGE, flags: ALL.filter((name) => takes(command, name)) }),
  flags: FLAGS,
  async run(flags, operands, runtime) {
    const [command = "", ...rest] = operands;
    const stray = ALL.find((name) => !takes(command, name) && flags[name] !== FLAGS[name].initial);
    if (stray) throw usageError(`nodeboot ${command} takes no --${stray}`);
    if (command === "images") return images(rest, flags, runtime);
    const words = operands.join(" ");
    if (words === "fleet") return fleet(flags, runtime);
    if (words === "fleet policy") return printFleetPolicy(runtime);
    throw usageError(words ? `there is no command ${JSON.stringify(words)}` : "give a command, such as fleet");
  },
};

function takes(command: string, name: FlagName): boolean {
  return !Object.hasOwn(FLAGS_OF, command) || FLAGS_OF[command]?.includes(name) === true;
}

function printFleetPolicy({ print, log }: Runtime): number {
  print(JSON.stringify(FLEET_POLICY, null, 2));
  log.info("in Kubernetes, the kubeconfig's user needs only to list nodes");
  return 0;
}
