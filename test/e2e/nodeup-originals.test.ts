// The files that fileAssets have replaced, when somebody else changes the machine before the fileAssets are dropped.
import { chmodSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";

async function setUp(t) {
  const { worker } = await startCluster(t);
  /** The log of a run whose config has fileAssets at these paths. */
  const runWith = async (...paths) => {
    worker.configure((config) => (config.FileAssets = paths.map((path) => ({ path, content: "ours" }))));
    const { status, stderr } = await worker.nodeup().exited;
    t.equal(status, 0);
    return stderr;
  };
  const keptCopies = (log) => [...log.matchAll(/is kept as (\S+\.left)/g)].map(([, path]) => worker.read(path));
  const link = (path, target) => {
    rmSync(worker.path(path), { force: true });
    symlinkSync(target, worker.path(path));
  };
  return { worker, runWith, keptCopies, link };
}

t.test("an original is kept and named when its replacement has been deleted or edited", async (t) => {
  const { worker, runWith, keptCopies } = await setUp(t);
  const paths = ["/etc/deleted", "/etc/edited", "/etc/gone/with-its-directory"];
  for (const path of paths) worker.write(path, path);
  await runWith(...paths);
  for (const path of ["/etc/deleted", "/etc/gone"]) rmSync(worker.path(path), { recursive: true });
  worker.write("/etc/edited", "an edit");
  const dropped = await runWith();
  t.notMatch(await runWith(), "FILE_LEFT");
  t.match(dropped, "put nothing back at /etc/deleted, which the config no longer holds: something else has deleted it");
  t.same([worker.exists("/etc/deleted"), worker.exists("/etc/gone")], [false, false]);
  t.equal(worker.read("/etc/edited"), "an edit");
  t.same(keptCopies(dropped).sort(), paths);

  await runWith("/etc/edited");
  worker.write("/etc/edited", "another edit");
  t.same(keptCopies(await runWith()), ["an edit"]);
  t.same(keptCopies(dropped).sort(), paths, "a second copy of one path does not replace the first");
});

for (const runsBetween of [false, true]) {
  const when = runsBetween ? "before the run that drops it" : "in the run that drops it";

  t.test(`an original follows a directory that is found moved ${when}`, async (t) => {
    const { worker, runWith, link } = await setUp(t);
    worker.write("/etc/moved/file", "moved");
    worker.write("/opt/old/file", "renamed");
    link("/opt/current", "old");
    const paths = ["/etc/moved/file", "/opt/current/file"];
    await runWith(...paths);
    renameSync(worker.path("/etc/moved"), worker.path("/opt/moved"));
    link("/etc/moved", "/opt/moved");
    renameSync(worker.path("/opt/old"), worker.path("/opt/new"));
    link("/opt/current", "new");
    if (runsBetween) t.notMatch(await runWith(...paths), /\d changed/);
    t.notMatch(await runWith(), "FILE_LEFT");
    t.same([worker.read("/opt/moved/file"), worker.read("/opt/new/file")], ["moved", "renamed"]);
  });

  t.test(`each directory gets its own file back when a link is found changed ${when}`, async (t) => {
    const { worker, runWith, link } = await setUp(t);
    const contents = () => ["/opt/v1/file", "/opt/v2/file"].map((path) => worker.read(path));
    for (const version of ["v1", "v2"]) worker.write(`/opt/${version}/file`, version);
    link("/opt/current", "v1");
    await runWith("/opt/current/file");
    link("/opt/current", "v2");
    if (runsBetween) {
      await runWith("/opt/current/file");
      t.same(contents(), ["v1", "ours"]);
    }
    t.notMatch(await runWith(), "FILE_LEFT");
    t.same(contents(), ["v1", "v2"]);
  });
}

t.test("a package's new version comes back with the original's mode", async (t) => {
  const { worker, runWith } = await setUp(t);
  worker.write("/etc/tool.conf", "version 1");
  chmodSync(worker.path("/etc/tool.conf"), 0o644);
  await runWith("/etc/tool.conf");
  worker.write("/etc/tool.conf.dpkg-dist", "version 2");
  chmodSync(worker.path("/etc/tool.conf.dpkg-dist"), 0o440);
  await runWith();
  t.same([worker.read("/etc/tool.conf"), statSync(worker.path("/etc/tool.conf")).mode & 0o777], ["version 2", 0o644]);
});

t.test("an archive's member comes back over an edit, and is not said to be left", async (t) => {
  const { worker, runWith } = await setUp(t);
  await runWith();
  const member = worker.read("/usr/bin/ctr");
  await runWith("/usr/bin/ctr");
  worker.write("/usr/bin/ctr", "an edit");
  const log = await runWith();
  t.match(log, "replaced the content of /usr/bin/ctr");
  t.notMatch(log, "FILE_LEFT");
  t.equal(worker.read("/usr/bin/ctr"), member);
});

t.test("--dryrun foresees that a directory in a member's place fails the run", async (t) => {
  const { worker, runWith } = await setUp(t);
  await runWith();
  rmSync(worker.path("/usr/bin/ctr"));
  mkdirSync(worker.path("/usr/bin/ctr"));
  for (const flags of [["--dryrun"], []])
    t.match(await worker.nodeup(...flags).exited, { status: 2, stderr: /ctr must be a file.*PATH_OCCUPIED/ });
});
