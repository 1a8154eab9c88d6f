import { DaemonError, type Log } from "@nodeboot/daemon";
import {
  formatProblem,
  type NodeupConfig,
  type Parsed,
  type ReleaseSignals,
  tellRelease,
  type ToldRelease,
} from "@nodeboot/kops";

/** Takes a parsed config as it is, with its warnings logged, or refuses it. */
export type Accept = <T>(parsed: Parsed<T>, file: string) => T;

export function accepting(
  log: Log,
  mayHandOver = false,
  hint: string = "correct the cluster or instance group spec, and replace the instance",
): Accept {
  return (parsed, file) => {
    const problems = parsed.ok ? parsed.warnings : parsed.problems;
    const unknown = problems.filter(({ unknownKey }) => unknownKey).map(({ path }) => path);
    // With kOps's nodeup to fall back on, there is no reason to go ahead in doubt.
    if (mayHandOver && unknown.length > 0) {
      throw new DaemonError("CONFIG_NEWER", `${file} has keys from a newer kOps: ${unknown.join(", ")}`, {
        retryable: false,
      });
    }
    for (const warning of problems.filter(({ severity }) => severity === "warning")) {
      log.warn({ code: "CONFIG_WARNING", message: `${file}: ${formatProblem(warning)}` });
    }
    if (parsed.ok) return parsed.value;
    const errors = problems
      .filter(({ severity }) => severity === "error")
      .map((error) => `\n  ${formatProblem(error)}`);
    throw new DaemonError("CONFIG_INVALID", `${file} is not valid, and nothing was changed:${errors.join("")}\n`, {
      retryable: false,
      hint,
    });
  };
}

export function requireRelease(config: NodeupConfig, signals: ReleaseSignals, log: Log): ToldRelease {
  const told = tellRelease(config, signals);
  const hint = "if you know the release, name it with --kops-release";
  if ("refusal" in told) {
    const message = `cannot tell how kOps would set this node up, and nothing was changed: ${told.refusal}`;
    throw new DaemonError("RELEASE_UNKNOWN", message, { retryable: false, hint });
  }
  if (told.doubt) log.warn({ code: "RELEASE_ASSUMED", message: `${told.doubt}; taking it for ${told.name}`, hint });
  else log.info(`the config is kOps ${told.name}'s, according to the ${told.source}`);
  return told;
}
