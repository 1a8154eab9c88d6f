import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { Imds, imdsEndpoint } from "@nodeboot/aws";
import { Egress, runProgram, usageError } from "@nodeboot/daemon";
import { connectCloud } from "./cloud/connect.ts";
import { httpsProbe } from "./cloud/probe.ts";
import { runDaemon } from "./daemon.ts";
import type { Effects } from "./effects.ts";
import { runOnce } from "./once.ts";
import { DEFAULT_STATE_DIR, FLAGS } from "./settings.ts";
import { textFile } from "./stored-text.ts";

// Speed gains nothing at two calls a minute. Left alone, V8 spends over 10 MiB on optimising undici's WebAssembly
// parser, and lets garbage double the heap before it collects.
setFlagsFromString("--liftoff-only --no-opt --optimize-for-size --semi-space-growth-factor=1");

void runProgram({
  name: "protokube",
  usage: "Usage: protokube [flags]\n\nKeeps this instance's address in kops-controller.internal.<cluster> in Route53.",
  flags: FLAGS,
  async run(settings, operands, runtime) {
    if (operands.length > 0) throw usageError(`unexpected argument ${JSON.stringify(operands[0])}`);
    const { clock, env, log } = runtime;
    const links = { imds: new Imds(imdsEndpoint(env), clock), egress: new Egress(env), clock, env };
    const effects: Effects = {
      connect: (signal) => connectCloud(links, signal),
      probe: httpsProbe(clock, log),
      zoneCache: textFile(join(settings["state-dir"] ?? DEFAULT_STATE_DIR, "zones.json")),
    };
    if (settings.once || settings.dryrun) return runOnce(settings, effects, runtime);
    await runDaemon(settings, effects, runtime);
    return 0;
  },
});
