import { RecordingLog } from "@nodeboot/sandbox";
import type { Test } from "tap";
import { Root } from "../../packages/nodeup/src/system/root.ts";
import { Systemd } from "../../packages/nodeup/src/system/systemd.ts";
import { FakeSystem } from "./fake-system.ts";

/** What one task handler needs, on an empty root and a FakeSystem. */
export function handlerContext(t: Test, files = {}) {
  const system = new FakeSystem();
  const context = {
    root: new Root(t.testdir(files)),
    exec: system.exec,
    systemd: new Systemd(system.exec),
    log: new RecordingLog(),
    signal: new AbortController().signal,
    triggered: false,
    beforeChange: async () => {},
  };
  return { system, context };
}
