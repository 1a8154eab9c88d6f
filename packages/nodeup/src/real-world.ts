import { stat } from "node:fs/promises";
import { Imds, imdsEndpoint, InstanceCredentials } from "@nodeboot/aws";
import { Egress, type Runtime, unlessMissing, usageError } from "@nodeboot/daemon";
import { createResolve } from "./controller/resolve.ts";
import { createExec } from "./host/exec.ts";
import { Root } from "./host/root.ts";
import type { World } from "./join/world.ts";
import type { Options } from "./options.ts";

export async function realWorld(options: Options, { env, clock, random, log }: Runtime): Promise<World> {
  const root = new Root(options.root ?? "/");
  if (!(await unlessMissing(stat(root.directory)))?.isDirectory())
    throw usageError(`--root: ${root.directory} is not a directory`);
  const imds = new Imds(imdsEndpoint(env), clock);
  return {
    root,
    exec: options.root === undefined ? createExec(env, clock, log) : undefined,
    imds,
    credentials: new InstanceCredentials(imds, clock),
    egress: new Egress(env),
    resolve: createResolve(root, options["dns-server"]),
    clock,
    random,
    log,
  };
}
