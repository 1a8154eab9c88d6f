import { existsSync, readFileSync } from "node:fs";
import { TimeoutError } from "@nodeboot/daemon";
import { FakeClock, RecordingLog, until } from "@nodeboot/sandbox";
import t from "tap";
import { createExec } from "../src/host/exec.ts";

const clock = new FakeClock();
const exec = createExec({ NOTIFY_SOCKET: "/run/notify" }, clock, new RecordingLog());
const alive = (pid) => existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));

t.test("arguments stay text, and children cannot speak to systemd", async (t) => {
  const result = await exec(
    ["sh", "-c", 'echo "$1 [$NOTIFY_SOCKET]"; exit 3', "sh", "$(id); x"],
    new AbortController(),
  );
  t.same(result, { status: 3, stdout: "$(id); x []\n", stderr: "" });
  await t.rejects(exec(["no-such-program"], new AbortController()), { code: "COMMAND_MISSING" });
});

t.test("a deadline kills a child that ignores SIGTERM, and its own child", async (t) => {
  const file = `${t.testdir()}/pid`;
  const abort = new AbortController();
  const script = `trap "" TERM; sleep 600 & echo $! > ${file}; wait`;
  const result = exec(["sh", "-c", script], { signal: abort.signal, finishOnStop: true }).catch((error) => error);
  const pid = await until(() => existsSync(file) && readFileSync(file, "utf8").trim());
  abort.abort(new TimeoutError());
  await clock.advance(5000);
  t.type(await result, TimeoutError);
  await t.resolves(until(() => !alive(pid)));
});

t.test("a stop lets a transaction end", async (t) => {
  const abort = new AbortController();
  const result = exec(["sh", "-c", "sleep 0.1; echo done"], { signal: abort.signal, finishOnStop: true });
  abort.abort(new Error("stopped"));
  t.match(await result, { status: 0, stdout: "done\n" });
});
