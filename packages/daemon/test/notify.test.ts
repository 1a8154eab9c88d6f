import { readFileSync, writeFileSync } from "node:fs";
import { createNotifier } from "@nodeboot/daemon";
import { RecordingLog } from "@nodeboot/sandbox";
import t from "tap";

/** A systemd-notify that SIGTERM ends in its first `kills` calls. */
function setUp(t, kills) {
  const folder = t.testdir({ calls: "" });
  const script = `echo "$*" >>"${folder}/calls"; [ $(wc -l <"${folder}/calls") -gt ${kills} ] || kill $$`;
  writeFileSync(`${folder}/systemd-notify`, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const { PATH } = process.env;
  process.env.PATH = `${folder}:${PATH}`;
  t.teardown(() => (process.env.PATH = PATH));
  const log = new RecordingLog();
  const notifier = createNotifier({ NOTIFY_SOCKET: `${folder}/socket` }, log, () => 0);
  return { log, notifier, calls: () => readFileSync(`${folder}/calls`, "utf8") };
}

t.test("a stop that ends the tool too is no failure", async (t) => {
  const { log, notifier, calls } = setUp(t, 9);
  notifier.status("working");
  notifier.stopping();
  await notifier.flushed();
  t.match(calls(), "STOPPING=1");
  t.same(log.codes, []);
});

for (const [kills, codes] of [
  [1, []],
  [2, ["NOTIFY_FAILED"]],
]) {
  t.test(`a message gets a second try; ${kills} lost`, async (t) => {
    const { log, notifier, calls } = setUp(t, kills);
    notifier.status("working");
    await notifier.flushed();
    t.equal(calls().match(/working/g).length, 2);
    t.same(log.codes, codes);
  });
}
