// Debian's dnf and rpm, on a guest that calls itself Rocky. The packages are empty, and are made here.
import { readFileSync } from "node:fs";
import t from "tap";
import { Container } from "./support/container.ts";
import { GuestRoot } from "./support/guest-root.ts";
import { stageProvisioning } from "./support/provision.ts";
import { assertJoins, NODEUP_UNIT, startLabCluster } from "./support/scenario.ts";
import { DEBIAN_12 } from "./support/tools.ts";

const NEEDED = ["container-selinux", "iptables-nft", "libseccomp", "logrotate", "nftables", "util-linux"];
/** Each package's further tags. */
const PACKAGES = {
  ...Object.fromEntries(NEEDED.map((name) => [name, ""])),
  tool: "Requires: tool-library\nRecommends: tool-manual",
  "tool-library": "",
  "tool-manual": "",
  provider: "Provides: a-capability",
  compiler: "",
};
const GROUPS = `<comps><group><id>development</id><name>Development Tools</name><description/>
<packagelist><packagereq type="mandatory">compiler</packagereq></packagelist></group></comps>`;

const { lab, worker } = await startLabCluster(t);
worker.configure((config) => (config.packages = ["tool", "a-capability", "@Development Tools", "late-comer"]));
const root = await GuestRoot.create(lab, worker, { image: [DEBIAN_12] });
const guest = await Container.boot(lab, root);

async function offer(packages) {
  for (const [name, tags] of Object.entries(packages)) {
    const spec = `Name: ${name}\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nBuildArch: noarch\n${tags}\n%description\n%files\n`;
    root.write(`/srv/specs/${name}.spec`, spec);
  }
  await guest.sh(
    "rpmbuild --quiet -bb --define '_rpmdir /srv/rpms' /srv/specs/*; createrepo_c -g /srv/groups.xml /srv/rpms",
  );
}

root.write("/srv/groups.xml", GROUPS);
// Debian's rpm keeps its database in the caller's home.
root.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n");
root.write("/etc/yum.repos.d/lab.repo", "[lab]\nname=lab\nbaseurl=file:///srv/rpms\ngpgcheck=0\nmetadata_expire=0\n");
root.write("/etc/os-release", 'ID="rocky"\nVERSION_ID="9.6"\n');
await offer(PACKAGES);
await guest.sh(stageProvisioning(root, "worker"));
await guest.reboot();
root.write("/opt/kops/conf/kube_env.yaml", readFileSync(worker.conf));
const installed = async () => (await guest.sh("rpm --query --all --queryformat='%{NAME}\\n' | sort")).split("\n");

await t.test("a package that no repository has is named, and keeps kubelet off", async (t) => {
  await guest.sh(`systemctl start --no-block ${NODEUP_UNIT}`);
  t.match(await guest.until("journalctl -t nodeup | grep PACKAGES_FAILED"), /Unable to find a match: late-comer/);
  t.same(await installed(), [""]);
  t.has(await guest.show("kubelet"), { ActiveState: "inactive" });
});

await t.test("once it is there, names, capabilities and groups are installed, without weak dependencies", async (t) => {
  await offer({ "late-comer": "" });
  await assertJoins(t, guest);
  t.same(await installed(), [...NEEDED, "compiler", "late-comer", "provider", "tool", "tool-library"].sort());
});

await t.test("a second run asks dnf only for the group", async (t) => {
  await guest.sh(`systemctl restart ${NODEUP_UNIT}`);
  t.equal(
    (await guest.journal("-t nodeup")).match(/installing packages: .*/g).at(-1),
    "installing packages: @Development Tools",
  );
});
