import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Test } from "tap";

const COMMAND = ["--require=./packages/sandbox/guard/preload.cjs", "--import=tsx", "test/simulation/main.ts"];

/** Runs a range of seeds in a process of their own, because tap's async hooks slow every promise. */
export async function testHistories(t: Test, first: number, count: number) {
  const running = promisify(execFile)(process.execPath, [...COMMAND, `${first}`, `${count}`]);
  const { stdout, stderr } = await running.catch((failure) => failure);
  t.equal(stdout, `${count} of ${count} histories kept every rule\n`, `seeds from ${first}`, { stderr });
}
