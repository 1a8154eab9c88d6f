import { chmod, readdir, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { DaemonError, entryAt, type Runtime, unlessMissing, usageError, withTimeout } from "@nodeboot/daemon";
import {
  type Capabilities,
  capabilitiesOf,
  configHash,
  parseNodeupConfig,
  parseUserData,
  USER_DATA_LIMIT,
  type UserData,
  versionInUserData,
} from "@nodeboot/kops";
import {
  accepting,
  type Arch,
  bakedTasks,
  ids,
  imagesToBake,
  KOPS_NODEUP,
  KUBELET_KUBECONFIG,
  planForImage,
  requireRelease,
  type Task,
} from "@nodeboot/plan";
import type { CertificateHolder } from "../apply/handlers/handler.ts";
import { jobsFor } from "../apply/jobs.ts";
import { writeReceipt } from "../apply/receipts.ts";
import { runJobs, unobserved } from "../executor/executor.ts";
import { readDistribution } from "../facts/os-release.ts";
import type { Settings } from "../options.ts";
import { readConfigFile, readFileWithin } from "../sources/config-files.ts";
import { withLock } from "../state/lock.ts";
import { contentId, copyEntry, discardOriginalsExcept, hashOf, keepOriginal, originalOf } from "../state/originals.ts";
import { STORED } from "../state/stored-files.ts";
import type { Services } from "../system/services.ts";
import { bakeImages } from "./bake-images.ts";

const CONFIG_HINT = "give the instance group's igconfig/ROLE/GROUP/nodeupconfig.yaml from the state store";
const USER_DATA_HINT = "give the launch template's user data, decoded from base64";
/** These repeat the URL of each package source, whose path may be a token. */
const PACKAGE_CACHES = ["/var/lib/apt/lists", "/var/cache/apt", "/var/cache/dnf"];
const NO_CERTIFICATES: CertificateHolder = {
  valid: false,
  obtain: () => Promise.resolve("skipped"),
  signingKey: () => Promise.reject(new Error("no key is baked")),
  fileFor: () => undefined,
};

/** Does the slow part of a join that is the same on every instance. It needs no controller, and IMDS only for S3. */
export async function bake(
  configPath: string,
  options: Settings,
  services: Services,
  { print, signal }: Runtime,
): Promise<void> {
  const { root, cache, log, exec, clock } = services;
  const malformed = options.image.find((name) => !/^[a-z\d][\w./:@-]*$/i.test(name) || name.includes("//"));
  if (malformed !== undefined) throw usageError(`--image: "${malformed}" is not the name of an image`);
  for (const path of [STORED.node, KUBELET_KUBECONFIG]) {
    if (!(await root.exists(path))) continue;
    const message = `${path} shows that this machine has joined a cluster, and its keys would be in the image`;
    throw new DaemonError("BAKE_HAS_IDENTITY", message, { retryable: false, hint: "bake on a fresh instance" });
  }
  const text = await readConfigFile(configPath, CONFIG_HINT);
  const config = accepting(log, false, CONFIG_HINT)(parseNodeupConfig(text), configPath);
  const userDataPath = options["user-data"];
  const userData = userDataPath
    ? await parseUserData(await readFileWithin(userDataPath, USER_DATA_LIMIT, USER_DATA_HINT))
    : undefined;
  const signals = {
    flag: options["kops-release"],
    userData: userData && versionInUserData(userData, configHash(text)),
  };
  const release = capabilitiesOf(requireRelease(config, signals, log).name);
  const plan = planForImage(config, release, options.arch, await readDistribution(root));
  for (const warning of plan.warnings) log.warn(warning);
  const images = imagesToBake(plan, config, options.image);
  const tasks = [
    ...bakedTasks(plan, config.APIServerConfig !== undefined),
    ...(userData ? [kopsNodeup(userData, options.arch, release)] : []),
  ];
  const installed = ids(tasks.filter(({ kind }) => kind !== "file"));
  const planned = [...installed, ...images.map(({ reference }) => reference)];
  if (options.dryrun) return print(planned.map((name) => `would bake ${name}`).join("\n"));

  const pulled = await withLock(root, log, signal, async () => {
    const jobs = await jobsFor(tasks, services, NO_CERTIFICATES);
    for (const task of tasks) if (task.kind === "file") await keepOriginal(root, task.path);
    try {
      await runJobs(jobs, unobserved(services, options["task-timeout"]), signal);
    } finally {
      await removePackageSources(tasks, services);
    }
    // What is installed is known by its receipt, so a second copy would only make the image larger.
    for (const task of tasks) {
      if (task.kind !== "asset" && task.kind !== "archive") continue;
      await rm(cache.pathOf(task.source.sha256), { force: true });
      // That has changed the stamp of a binary that was linked to it.
      if (task.kind === "asset") await writeReceipt(root, task, [{ path: task.path, sha256: task.source.sha256 }]);
    }
    if (!exec) return [];
    return withTimeout(clock, options["task-timeout"], signal, (signal) =>
      bakeImages({ plan, images, named: options.image }, { ...services, exec, signal }),
    );
  });
  const skipped = exec ? "" : "; skipped under --root: packages and container images";
  log.info(`baked ${[...installed, ...pulled].join(", ")}${skipped}`);
}

/** The image serves other groups too, and a source may hold a password. Each boot writes its own group's. */
async function removePackageSources(tasks: readonly Task[], { root }: Services): Promise<void> {
  const { signal } = new AbortController();
  const sources = tasks.filter((task) => task.kind === "file");
  for (const task of sources) {
    const [located, original] = [await root.locateEntry(task.path), await originalOf(root, task)];
    if ((await contentId(located, signal)) !== hashOf(task.content)) continue;
    await wipe(located);
    if (entryAt(original)) await copyEntry(original, located);
  }
  for (const folder of sources.length > 0 ? PACKAGE_CACHES : []) {
    const located = await root.locate(folder);
    for (const name of (await unlessMissing(readdir(located, { recursive: true }))) ?? [])
      if (basename(name) !== "lock" && entryAt(join(located, name))?.isFile()) await wipe(join(located, name));
  }
  await discardOriginalsExcept(root, []);
}

/** A snapshot also holds the blocks of deleted files. */
async function wipe(path: string): Promise<void> {
  await chmod(path, 0o600);
  await writeFile(path, Buffer.alloc(entryAt(path)?.size ?? 0), { flag: "r+", flush: true });
  await rm(path);
}

/** User data downloads kOps's nodeup even where ours will run, unless it finds the right one in place. */
function kopsNodeup(userData: UserData, arch: Arch, { nodeupIsCompressed }: Capabilities): Task {
  const { sha256, urls = [] } = userData.nodeup[arch] ?? {};
  if (!sha256) {
    throw new DaemonError("USER_DATA_INVALID", `the user data names no nodeup for ${arch}`, {
      retryable: false,
      hint: USER_DATA_HINT,
    });
  }
  return {
    id: `File/${KOPS_NODEUP}`,
    kind: "asset",
    path: KOPS_NODEUP,
    mode: 0o755,
    source: nodeupIsCompressed ? { sha256, urls: urls.map((url) => `${url}.xz`), xz: true } : { sha256, urls },
    after: [],
  };
}
