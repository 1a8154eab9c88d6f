import assert from "node:assert/strict";
import { createHash, createPrivateKey, X509Certificate } from "node:crypto";
import { cpSync, lstatSync, readdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import type { Worker } from "@nodeboot/sandbox";

const UNFINISHED = /\.nodeboot-tmp$|\.partial$/;

/** Throws unless a file that differs at each join is whole. Returns false for any other file. */
function checkVarying(path: string, text: string): boolean {
  if (/^\/var\/lib\/nodeup\/.*\.json$/.test(path)) JSON.parse(text);
  else if (path.endsWith("kubelet-server.crt")) new X509Certificate(text);
  else if (path.endsWith("kubelet-server.key")) createPrivateKey(text);
  else if (path.endsWith("/kubeconfig")) {
    const part = (name) => Buffer.from(new RegExp(`client-${name}-data: "?([\\w+/=]+)`).exec(text)[1], "base64");
    assert(new X509Certificate(part("certificate")).checkPrivateKey(createPrivateKey(part("key"))), path);
  } else return false;
  return true;
}

/** The mode and content of everything outside /run, directories too, in a form that is the same after any join. */
function survey(worker: Worker): Record<string, string> {
  const paths = readdirSync(worker.root, { recursive: true, encoding: "utf8" }).map((path) => `/${path}`);
  const describe = (path: string) => {
    const stats = lstatSync(worker.path(path));
    if (stats.isSymbolicLink()) return readlinkSync(worker.path(path));
    if (stats.isDirectory()) return stats.mode.toString(8);
    const bytes = readFileSync(worker.path(path));
    if (UNFINISHED.test(path)) return "unfinished";
    const content = checkVarying(path, String(bytes)) ? "whole" : createHash("sha256").update(bytes).digest("hex");
    // A download gets its mode once it is linked into place.
    if (path.startsWith("/var/cache/nodeup/")) return content;
    return `${stats.mode.toString(8)} ${content}`;
  };
  return Object.fromEntries(paths.filter((path) => !/^\/run(\/|$)/.test(path)).map((path) => [path, describe(path)]));
}

/** Joins once undisturbed, and returns the checks that compare an interrupted machine with that one. */
export async function learnRightMachine(worker: Worker) {
  const image = `${worker.directory}/image`;
  for (const name of readdirSync(worker.root)) cpSync(worker.path(name), `${image}/${name}`, { recursive: true });
  const before = survey(worker);
  const { status, stderr } = await worker.nodeup("--v=2", "--retries=0").exited;
  assert.equal(status, 0, stderr);
  const right = survey(worker);
  return {
    logLines: stderr.split("\n").length - 1,
    /** Back to the disk as it was launched. */
    reimage() {
      for (const name of readdirSync(worker.root)) rmSync(worker.path(name), { recursive: true });
      for (const name of readdirSync(image)) cpSync(`${image}/${name}`, worker.path(name), { recursive: true });
    },
    /** Each file is as it was or as it will be. */
    assertNothingHalfWritten() {
      for (const [path, found] of Object.entries(survey(worker))) {
        if (!UNFINISHED.test(path)) assert([before[path], right[path]].includes(found), `${path} is ${found}`);
      }
    },
    assertRight() {
      assert.deepEqual(survey(worker), right);
      const [certificate, key] = ["crt", "key"].map((end) => worker.read(`/srv/kubernetes/kubelet-server.${end}`));
      assert(new X509Certificate(certificate).checkPrivateKey(createPrivateKey(key)));
    },
  };
}
