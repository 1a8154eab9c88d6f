import { createReadStream } from "node:fs";
import { DaemonError, errorMessage, type Log, readLimited } from "@nodeboot/daemon";
import { CONFIG_SIZE_LIMIT, formatProblem, type Parsed } from "@nodeboot/kops";

export async function readConfigFile(path: string, hint?: string): Promise<string> {
  return new TextDecoder().decode(await readFileWithin(path, CONFIG_SIZE_LIMIT, hint));
}

export async function readFileWithin(
  path: string,
  limit: number,
  hint: string = "kOps's user data writes /opt/kops/conf/kube_env.yaml; see /var/log/cloud-init-output.log",
): Promise<Buffer> {
  try {
    return await readLimited(createReadStream(path), limit, path);
  } catch (cause) {
    if (cause instanceof DaemonError) throw cause;
    throw new DaemonError("CONFIG_UNREADABLE", `cannot read ${path}: ${errorMessage(cause)}`, {
      retryable: false,
      hint,
      cause,
    });
  }
}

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
