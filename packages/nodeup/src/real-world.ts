import { Imds, imdsEndpoint, InstanceCredentials } from "@nodeboot/aws";
import { Egress, type Runtime } from "@nodeboot/daemon";
import { DownloadMeter } from "./assets/meter.ts";
import { Pace } from "./controller/pace.ts";
import { createResolve } from "./controller/resolve.ts";
import { createExec } from "./host/exec.ts";
import type { Root } from "./host/root.ts";
import type { World } from "./join/world.ts";
import type { Options } from "./options.ts";

export function realWorld(root: Root, options: Options, { env, clock, random, log, terminal }: Runtime): World {
  const imds = new Imds(imdsEndpoint(env), clock);
  return {
    root,
    exec: options.root === undefined ? createExec(env, clock, log) : undefined,
    imds,
    credentials: new InstanceCredentials(imds, clock),
    egress: new Egress(env, () => root.readText("/etc/environment")),
    resolve: createResolve(root, options["dns-server"]),
    pace: new Pace(clock, random),
    clock,
    random,
    log,
    meter: terminal && new DownloadMeter(terminal, clock),
  };
}
