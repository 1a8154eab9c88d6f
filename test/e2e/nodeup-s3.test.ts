import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";
import { userDataScript } from "../support/user-data.ts";

const KUBELET = "k".repeat(2 ** 21);
const KEY = "v1.36.0+a b/kubelet";

async function withKubeletInS3(t) {
  const { sandbox, worker } = await startCluster(t);
  const bucket = sandbox.s3.addBucket("files.example", [sandbox.nodeRole], "ap-south-1");
  const { reference } = sandbox.s3.put("files.example", KEY, KUBELET);
  const use = (entry) => worker.configure(({ Assets }) => Object.values(Assets).forEach((list) => (list[0] = entry)));
  use(reference);
  return { sandbox, worker, bucket, reference, use };
}

t.test("an asset comes from another region, past a missing mirror, and is resumed", async (t) => {
  const { sandbox, worker, reference, use } = await withKubeletInS3(t);
  use(reference.replace("@", "@s3://files.example/gone/kubelet,"));
  sandbox.s3.inject({ action: `/files.example/${KEY}`, times: 1, cutAfter: 2_000_000 });
  const { status, stderr } = await worker.nodeup("--retries=1").exited;
  t.equal(status, 0, stderr);
  t.ok(worker.read("/usr/local/bin/kubelet") === KUBELET);
  t.same(
    sandbox.s3
      .callsTo(/gone/)
      .map(({ status }) => status)
      .slice(0, 2),
    [301, 404],
  );
  t.same(
    sandbox.s3.callsTo(/v1/).map(({ status }) => status),
    [200, 206],
  );
  t.notOk(sandbox.secretsIssued().some((secret) => stderr.includes(secret)));
});

t.test("a denial names the object and the action, and other bytes are not installed", async (t) => {
  const { sandbox, worker, bucket } = await withKubeletInS3(t);
  bucket.readers.set(sandbox.nodeRole, "other/");
  const denied = worker.nodeup();
  await denied.waitForLog("AccessDenied");
  await denied.stop();
  t.match(denied.stderr, /s3:\/\/files\.example\/v1\.36\.0\+a b\/kubelet: s3:GetObject failed with AccessDenied/);
  bucket.readers.set(sandbox.nodeRole, "");
  sandbox.s3.inject({ corrupt: true });
  await worker.nodeup().waitForLog("ASSET_HASH_MISMATCH");
  t.notOk(worker.exists("/usr/local/bin/kubelet"));
});

t.test("bake unpacks the nodeup.xz of kOps 1.37, and checks the hash of what it unpacked", async (t) => {
  const { sandbox, worker } = await withKubeletInS3(t);
  const hash = createHash("sha256").update("kOps's").digest("hex");
  writeFileSync(`${worker.directory}/config`, sandbox.state.configs.get(worker.group));
  writeFileSync(`${worker.directory}/data`, userDataScript("x: 1\n", { nodeup: `${hash}@s3://files.example/nodeup` }));
  const bake = (content) => {
    sandbox.s3.put("files.example", "nodeup.xz", content);
    return worker.nodeup("bake", "config", "--user-data=data", "--kops-release=1.37", "--retries=0");
  };
  const failing = async (run, words) => {
    await t.resolves(run.waitForLog(words));
    await run.stop();
  };
  await failing(bake("<html>not packed at all</html>"), /cannot unpack s3:\/\/files\.example\/nodeup\.xz/);
  await failing(bake(execFileSync("xz", { input: "another" })), /ASSET_HASH_MISMATCH/);
  t.match(await bake(execFileSync("xz", { input: "kOps's" })).exited, { status: 0 });
  t.equal(worker.read("/opt/kops/bin/nodeup"), "kOps's");

  const { stderr } = await worker.nodeup("bake", "data").exited;
  t.match(stderr, /data is not valid/);
  t.notMatch(stderr, /replace the instance/);
});
