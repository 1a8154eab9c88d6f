import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "node:tls";
import { type NodeupConfig, type StoreConfig, until } from "@nodeboot/sandbox";
import t from "tap";
import { buildClusterImage, CONTROL_PLANE_IMAGE } from "./support/cluster-image.ts";
import { applyAddOns, forwardToController, initializeNode, storeStandIns } from "./support/cluster-stand-ins.ts";
import { GuestRoot } from "./support/guest-root.ts";
import type { Guest } from "./support/guest.ts";
import { Lab } from "./support/lab.ts";
import { offerRealAssets, POD_IMAGE, POD_NETWORK } from "./support/node-assets.ts";
import { isReady, Kubernetes } from "./support/node-kubernetes.ts";
import { TOOLS } from "./support/tools.ts";
import { KOPS_NODEUP_RAN, userData } from "./support/user-data.ts";
import { bootVm } from "./support/vm.ts";

const TIMEOUT_MS = 900_000;
const PLACEHOLDER = "203.0.113.123";
const DAY_MS = 86_400_000;
const BACKDATE_MS = 2 * DAY_MS;
const SHORT_LIVES = "/etc/systemd/system/kops-configuration.service.d/short-lives.conf";
const TRIED = ["containerd", "kubelet", "etcd", "static pods", "API server", "Node", "kops-controller", "record"];
const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const CREDENTIALS =
  "find /srv/kubernetes /etc/kubernetes /var/lib/{kube*,kops}/kubeconfig -type f | sort | xargs sha256sum";
const EVIDENCE = `nodeup status; journalctl --boot --lines=60 --identifier={nodeup,protokube}
journalctl --boot --lines=40 --unit={kubelet,containerd}; tail --lines=15 /var/log/pods/*/*/*.log`;

/** Suits the components to an emulated processor. */
function slowDown({ APIServerConfig, ControlPlaneConfig, KubeletConfig }: StoreConfig): void {
  const { KubeControllerManager, KubeScheduler } = ControlPlaneConfig;
  for (const component of [APIServerConfig.KubeAPIServer, KubeControllerManager, KubeScheduler])
    component.image = CONTROL_PLANE_IMAGE;
  // A slow leader would lose its lease, and each restart would wait out a long one.
  for (const component of [KubeControllerManager, KubeScheduler]) component.leaderElection = { leaderElect: false };
  KubeControllerManager.controllers = [
    "node-ipam",
    "node-lifecycle",
    "replicaset",
    "root-ca-certificate-publisher",
    "serviceaccount",
    "serviceaccount-token",
  ].map((name) => `${name}-controller`);
  // Both exit until the API server is up, and would then wait for up to five minutes.
  KubeletConfig.featureGates = { ...KubeletConfig.featureGates, KubeletCrashLoopBackOffMax: "true" };
  KubeletConfig.crashLoopBackOffMaxContainerRestartPeriod = "30s";
}

async function prepare(lab: Lab) {
  const { sandbox } = lab;
  const master = await sandbox.addStoreNode({ role: "ControlPlane", controller: false });
  const worker = await lab.addWorker();
  const useRealAssets = await offerRealAssets(lab);
  const kubectl = await sandbox.assets.addFile("/real/kubectl", `${TOOLS}/bin/kubectl`);
  const common = (config: NodeupConfig): void => {
    useRealAssets(config);
    delete config.containerdConfig.configAdditions;
    Object.assign(config, { FileAssets: [POD_NETWORK], NTPUnmanaged: true, UpdatePolicy: "external" });
  };
  worker.configure(common);
  master.configure((config) => {
    common(config);
    config.Assets.amd64.push(kubectl.reference);
    slowDown(config);
  });
  await storeStandIns(master);

  const image = await buildClusterImage(lab, worker);
  const masterRoot = await GuestRoot.create(lab, master, { image, userData: userData(lab, master) });
  const workerRoot = await GuestRoot.create(lab, worker, { image, userData: userData(lab, worker) });
  forwardToController(lab, master, masterRoot);
  // With so little left, a single control plane restarts its pods as soon as it has renewed.
  const command = "/usr/local/bin/nodeup --daemon --hand-over --certificate-lifetime=10m";
  masterRoot.write(SHORT_LIVES, `[Service]\nExecStart=\nExecStart=${command}\n`);
  return { master, worker, masterRoot, workerRoot };
}

/** Connects until the API server shows a certificate of the cluster's CA that meets the condition. */
function servedCertificate({ sandbox }: Lab, host: string, condition: (lifetimeMs: number) => boolean) {
  const options = { host, port: 443, servername: `api.internal.${sandbox.cluster}`, ca: sandbox.ca.certificate };
  return until(async () => {
    await sleep(2000);
    const socket = connect(options);
    const connected = await once(socket, "secureConnect", { signal: AbortSignal.timeout(30_000) }).catch(() => false);
    const certificate = connected ? socket.getPeerX509Certificate() : undefined;
    socket.destroy();
    if (!certificate) return undefined;
    const issuedAt = Date.parse(certificate.validFrom) + BACKDATE_MS;
    return condition(Date.parse(certificate.validTo) - issuedAt) && { issuedAt, pem: certificate.toString() };
  }, TIMEOUT_MS);
}

/** Has the controller manager make a pod, and the scheduler place it. Returns it once it runs. */
async function runPod(kubernetes: Kubernetes, name: string, placement: object) {
  const labels = { app: name };
  const spec = {
    containers: [{ name: "idle", image: POD_IMAGE, imagePullPolicy: "Never" }],
    ...placement,
  };
  await kubernetes.create("/apis/apps/v1/namespaces/default/replicasets", {
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  const path = `/api/v1/namespaces/default/pods?labelSelector=app=${name}`;
  return (await kubernetes.until(path, ({ items }) => items.some(isReady), TIMEOUT_MS)).items.find(isReady);
}

/** A busy guest can miss one of doctor's time limits, so it is asked until all is well. */
async function checkSettled(t, vm: Guest, expectedWarnings: string[]) {
  await vm.until("systemctl is-active kops-configuration && nodeup status", TIMEOUT_MS);
  let checks = [];
  const links = (wanted: string) => checks.filter(({ result }) => result === wanted).map(({ link }) => link);
  const untried = () => TRIED.filter((link) => !links("ok").includes(link));
  // Where a missed limit is only a warning, or a pod has only just started, doctor exits 0.
  for (let tries = 0; tries < 5; tries++) {
    ({ checks } = JSON.parse(await vm.until("nodeup doctor --output=json", TIMEOUT_MS)));
    if (links("warning").join() === expectedWarnings.join() && untried().length === 0) break;
  }
  t.same(links("warning"), expectedWarnings, "doctor's warnings", { checks });
  t.same(untried(), [], "doctor has seen each part at work", { checks });
}

t.setTimeout(4 * TIMEOUT_MS);
t.test("one image makes a cluster, whose control plane outlives its certificates and its store", async (t) => {
  t.setTimeout(4 * TIMEOUT_MS);
  const guests: Guest[] = [];
  const lab = await Lab.start(t);
  await play(t, lab, guests).catch((error) => t.error(error));
  if (t.passing()) return;
  for (const vm of guests) t.comment(`${vm.address}:\n${(await vm.attempt(EVIDENCE)).stdout}`);
  if (!process.env.LAB_HOLD) return;
  t.comment(`nsenter --target=${process.pid} --net --mount ssh -i ${lab.sshKey} root@ADDRESS`);
  await sleep(TIMEOUT_MS);
});

async function play(t, lab: Lab, guests: Guest[]) {
  const { sandbox } = lab;
  const reached = (what: string) => t.pass(`${what} (${Math.round(process.uptime())} s)`);
  const { master, worker, masterRoot, workerRoot } = await prepare(lab);
  const kubernetes = await Kubernetes.at(lab, master.address);
  const waitFor = (path: string, condition: (object) => unknown) => kubernetes.until(path, condition, TIMEOUT_MS);
  const apiName = `api.internal.${sandbox.cluster}`;
  // protokube keeps this name only once kOps has created it.
  sandbox.zone.put({ name: apiName, values: [PLACEHOLDER] });
  t.same(sandbox.record(), [], "the zone has no controller record");
  reached("the image is built");

  const vm = await bootVm(lab, masterRoot, 2);
  guests.push(vm);
  reached("the control plane boots");
  await vm.until("systemctl is-active kops-configuration", TIMEOUT_MS);
  reached("nodeup sets it up, with no controller, API or record");
  t.match(await vm.attempt(`test -e ${KOPS_NODEUP_RAN}`), { status: 1 }, "it did not hand over to kOps's nodeup");

  const masterPath = `/api/v1/nodes/${master.id}`;
  const firstBoot = (await waitFor(masterPath, isReady)).status.nodeInfo.bootID;
  reached("the control plane is Ready in its own API server");
  await servedCertificate(lab, master.address, (lifetimeMs) => lifetimeMs < DAY_MS);
  reached("the API serves a short-lived certificate");
  // The next ones get the usual lifetime, so that renewal does not run on through the rest of the test.
  await vm.sh(`rm ${SHORT_LIVES}; systemctl daemon-reload; systemctl restart --no-block kops-configuration`);
  await master.controller.start();
  await until(
    () => sandbox.record().length > 0 && !sandbox.zone.values(apiName, "A").includes(PLACEHOLDER),
    TIMEOUT_MS,
  );
  t.same([sandbox.record(), sandbox.zone.values(apiName, "A")], [[master.address], [master.address]], "the records");
  // It runs only while it is needed: beside it, the control plane's components can start too slowly for their probes.
  const workerVm = await bootVm(lab, workerRoot);
  guests.push(workerVm);
  await waitFor(`/api/v1/nodes/${worker.id}`, isReady);
  worker.setReady();
  reached("the worker joins");
  t.equal(await workerVm.sh("systemctl is-active protokube-dns || true"), "inactive", "and runs no protokube");

  await applyAddOns(kubernetes);
  await Promise.all([master, worker].map((node) => initializeNode(kubernetes, node)));
  const checkPod = async (name: string, node: { id: string }, placement: object) => {
    const { metadata, spec } = await runPod(kubernetes, name, placement);
    t.equal(spec.nodeName, node.id, `the scheduler places the ${name} pod`);
    const log = await kubernetes.read(`/api/v1/namespaces/default/pods/${metadata.name}/log`);
    t.equal(log, `running as ${metadata.name}\n`, "and the API server gets its log from kubelet");
  };
  await checkPod("first", worker, {});
  await guests.pop().sh("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl poweroff --force --force");
  reached("a pod runs");

  const renewed = await servedCertificate(lab, master.address, (lifetimeMs) => lifetimeMs > 400 * DAY_MS);
  reached("the API serves a renewed certificate");
  t.ok((await vm.sh("cat /srv/kubernetes/kube-apiserver/server.crt")).startsWith(renewed.pem), "the one on disk");
  const staticPod = (name: string) => `/api/v1/namespaces/kube-system/pods/${name}-${master.id}`;
  const startOf = ({ status }) => Date.parse(status.containerStatuses[0].state.running?.startedAt);
  for (const name of [...COMPONENTS, "kops-channels"]) {
    await waitFor(staticPod(name), (pod) => isReady(pod) && startOf(pod) >= renewed.issuedAt);
    reached(`${name} has been restarted`);
  }
  await vm.until("nodeup status", TIMEOUT_MS);
  for (const name of ["etcd-main", "etcd-events"])
    t.ok(startOf(await waitFor(staticPod(name), isReady)) < renewed.issuedAt, `${name} has not`);

  const identity = await vm.sh("kubectl --kubeconfig=/var/lib/kubectl/kubeconfig auth whoami");
  t.match(identity, "system:masters", "the administrator's kubeconfig works");
  await checkSettled(t, vm, []);
  t.equal(await vm.journal("--identifier=nodeup --priority=err"), "", "nodeup logged no error");
  reached("the cluster is whole");

  const files = await vm.sh(CREDENTIALS);
  sandbox.s3.inject({ reset: true });
  await vm.sh("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot");
  await waitFor(masterPath, (node) => node.status.nodeInfo.bootID !== firstBoot && isReady(node));
  reached("the control plane is Ready after a reboot with the store down");
  await checkPod("second", master, {
    tolerations: [{ operator: "Exists" }],
    nodeSelector: { "kubernetes.io/hostname": master.id },
  });
  await checkSettled(t, vm, ["store"]);
  t.equal(await vm.sh(CREDENTIALS), files, "it replaced no certificate, key or manifest");
  reached("the cluster is whole again");
}
