import { writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { until } from "@nodeboot/sandbox";
import t from "tap";
import { startCluster } from "../support/sandbox.ts";
import { multipart, userDataScript } from "../support/user-data.ts";

const bootConfig = (role) =>
  `CloudProvider: aws\nConfigBase: s3://state/c\nInstanceGroupName: g\nInstanceGroupRole: ${role}\nNodeupConfigHash: ${"A".repeat(43)}=\n`;

async function instance(t, userData) {
  const { sandbox, master } = await startCluster(t);
  master.instance.userData = userData;
  const file = `${master.directory}/kube_env.yaml`;
  return { sandbox, master, file, start: () => master.protokube(`--if-control-plane=${file}`) };
}

async function assertStandsDown(t, sandbox, run, role) {
  const { status, stderr } = await run.exited;
  t.equal(status, 0);
  t.match(stderr, `nothing to do: this instance's role is ${role}`);
  t.notMatch(stderr, /error|warn/i);
  t.same(sandbox.aws.calls, []);
}

for (const role of ["Node", "APIServer"]) {
  t.test(`the role ${role} in user data ends it, whatever a cloned disk says`, async (t) => {
    const { sandbox, file, start } = await instance(t, userDataScript(bootConfig(role)));
    writeFileSync(file, bootConfig("ControlPlane"));
    await assertStandsDown(t, sandbox, start(), role);
  });
}

t.test("a control plane publishes before user data has run", async (t) => {
  const script = userDataScript(bootConfig("ControlPlane"), { compressed: true });
  const { sandbox, master, start } = await instance(t, gzipSync(multipart([script, "#!/bin/sh\ntrue\n"])));
  const daemon = start();
  t.equal(await until(() => sandbox.record()[0]), master.address);
  t.notMatch((await daemon.stop()).stderr, "waiting for a boot config");
});

t.test("where user data does not tell, it waits for the boot config", async (t) => {
  const { sandbox, master, file, start } = await instance(t, "#cloud-config\n");
  const waiting = async () => {
    writeFileSync(file, "CloudProvider: aws\nInstanceGroupRole: Con");
    const run = start();
    await run.waitForLog("waiting for a boot config");
    return { run };
  };
  t.match(await (await waiting()).run.stop(), { status: 0 });

  const { run } = await waiting();
  writeFileSync(file, bootConfig("Node"));
  await assertStandsDown(t, sandbox, run, "Node");

  await waiting();
  writeFileSync(file, bootConfig("ControlPlane"));
  t.equal(await until(() => sandbox.record()[0]), master.address);
});
