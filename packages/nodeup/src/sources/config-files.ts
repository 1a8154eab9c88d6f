import { createReadStream } from "node:fs";
import { DaemonError, errorMessage, readLimited } from "@nodeboot/daemon";
import { CONFIG_SIZE_LIMIT } from "@nodeboot/kops";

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
