import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { TimeoutError } from "@nodeboot/daemon";
import { FakeClock, RecordingLog, until } from "@nodeboot/sandbox";
import t from "tap";
import { createExec, mustRun } from "../src/system/exec.ts";
import { Root } from "../src/system/root.ts";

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

t.test("a failed command is quoted, or is said to have been silent", async (t) => {
  const fail = (script) => mustRun(exec, ["sh", "-c", script], new AbortController());
  await t.rejects(fail("echo out; echo why >&2; exit 3"), { code: "COMMAND_FAILED", message: /exited 3: why$/ });
  await t.rejects(fail("exit 3"), { code: "COMMAND_FAILED", message: /exited 3: it printed nothing$/ });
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

t.test("package managers get the proxy that /etc/environment names now, and nothing else of it", async (t) => {
  const script = '#!/bin/sh\necho "$https_proxy,$OTHER,$NOTIFY_SOCKET"';
  const PATH = t.testdir({
    "apt-get": script,
    dnf: script,
    ctr: script,
    etc: { environment: "https_proxy=http://old" },
  });
  const env = { PATH, https_proxy: "http://old", NOTIFY_SOCKET: "/run/notify" };
  const edit = (text) => writeFileSync(`${PATH}/etc/environment`, text);
  const run = createExec(env, clock, new RecordingLog(), new Root(PATH));
  t.equal((await run(["sh", "-c", `chmod +x ${PATH}/*`], new AbortController())).status, 0);
  t.equal((await run(["dnf"], new AbortController())).stdout, "http://old,,\n");
  for (const program of ["apt-get", "dnf", "ctr"]) {
    edit("https_proxy=http://new\nOTHER=x");
    t.equal((await run([program], new AbortController())).stdout, "http://new,,\n");
    edit("");
    t.equal((await run([program], new AbortController())).stdout, ",,\n");
  }
});
