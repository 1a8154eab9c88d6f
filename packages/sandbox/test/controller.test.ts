import { createHash, generateKeyPairSync, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { Route53 } from "@aws-sdk/client-route-53";
import t from "tap";
import { parse } from "yaml";
import { startCluster } from "../../../test/support/sandbox.ts";
import { Authority } from "../src/index.ts";
import { as, ask } from "./clients.ts";

const apiVersion = "bootstrap.kops.k8s.io/v1alpha1";
const { publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const spki = publicKey.export({ type: "spki", format: "pem" });
const kopsKey = spki.replaceAll("PUBLIC KEY", "RSA PUBLIC KEY");

async function tokenFor(sandbox, machine, body, host = "sts.us-west-2.amazonaws.com") {
  const signer = await new Route53(as(sandbox, machine)).config.signer();
  const hash = createHash("sha256").update(body).digest("base64").replace(/=/g, "");
  const request = {
    method: "POST",
    path: "/",
    headers: { host, "content-length": "43", "x-kops-request-sha": hash },
    body: "Action=GetCallerIdentity&Version=2011-06-15",
  };
  const { headers } = await signer.sign(request, { signingService: "sts" });
  const canonical = (name) => name.replace(/\b\w/g, (letter) => letter.toUpperCase());
  const map = Object.fromEntries(Object.entries(headers).map(([name, value]) => [canonical(name), [value]]));
  return `x-aws-sts ${btoa(JSON.stringify(map))}`;
}

async function setUp(t) {
  const { sandbox, master, worker } = await startCluster(t, {}, { ipv6: "2001:db8::7" });
  const tls = { ca: sandbox.ca.certificate, servername: sandbox.controllerName };
  const post = async (request, token?) => {
    const body = typeof request === "string" ? request : JSON.stringify({ apiVersion, ...request });
    const headers = { authorization: token ?? (await tokenFor(sandbox, worker, body)) };
    return ask(`${master.controller.url}/bootstrap`, { ...tls, method: "POST", headers, body });
  };
  return { sandbox, master, worker, controller: master.controller, tls, post };
}

t.test("serves the config that kube_env.yaml vouches for, and secrets", async (t) => {
  const { sandbox, worker, post } = await setUp(t);
  sandbox.state.secrets.set("dockerconfig", "{}");
  worker.configure((config) => (config.KubeletConfig.maxPods = 7));
  const { nodeConfig } = JSON.parse((await post({ includeNodeConfig: true, certs: null })).text);
  t.equal(parse(nodeConfig.nodeupConfig).KubeletConfig.maxPods, 7);
  t.equal(
    createHash("sha256").update(nodeConfig.nodeupConfig).digest("base64"),
    parse(readFileSync(worker.conf, "utf8")).NodeupConfigHash,
  );
  t.same(nodeConfig.nodeSecrets, { dockerconfig: "e30=" });
  t.equal((await post({})).text, "{}\n");
});

t.test("issues certificates for the node's key and names", async (t) => {
  const { sandbox, worker, post } = await setUp(t);
  const { Certs } = JSON.parse((await post({ certs: { kubelet: kopsKey, "kubelet-server": kopsKey } })).text);
  const [client, server] = [new X509Certificate(Certs.kubelet), new X509Certificate(Certs["kubelet-server"])];
  t.equal(client.subject, `O=system:nodes\nCN=system:node:${worker.id}`);
  const ca = new X509Certificate(sandbox.ca.certificate);
  t.ok(client.checkIssued(ca) && client.verify(ca.publicKey) && client.publicKey.equals(publicKey));
  t.equal(
    server.subjectAltName,
    `DNS:${worker.id}, DNS:${worker.id}.us-west-2.compute.internal, IP Address:${worker.address}, IP Address:2001:DB8:0:0:0:0:0:7`,
  );
  const days = (Date.parse(client.validTo) - Date.now()) / 86_400_000;
  t.ok(days > 454.9 && days < 485);
});

t.test("refuses bad requests in kOps's words", async (t) => {
  const { worker, post } = await setUp(t);
  worker.instance.tags = {};
  for (const [request, text] of [
    ["apiVersion: x", "failed to decode: invalid character 'a' looking for beginning of value"],
    [{ apiVersion: "v1" }, "unexpected APIVersion"],
    [{ includeNodeConfig: true }, "failed to build node config"],
    [{ certs: { kubelet: spki } }, 'failed to issue "kubelet": unexpected key type "PUBLIC KEY"'],
    [{ certs: { kubelet: publicKey.export({ type: "pkcs1", format: "pem" }) } }, "use ParsePKCS1PublicKey"],
    [{ certs: { "kube-router": kopsKey } }, "key name not enabled"],
    [
      { certs: { kubelet: kopsKey }, keypairIDs: { "kubernetes-ca": "1" } },
      `keypair ID "1" for kubernetes-ca didn't match`,
    ],
  ]) {
    t.match(await post(request), { status: 400, text });
  }
  worker.setReady();
  t.match(await post({}), { status: 409, text: "node already registered" });
});

t.test("every failure to authenticate is the same 403", async (t) => {
  const { sandbox, master, worker, controller, post } = await setUp(t);
  const body = JSON.stringify({ apiVersion });
  const refused = async (reason, token?) => {
    t.match(await post(body, token), { status: 403, text: "failed to verify token" });
    t.match(controller.calls.at(-1).reason, reason);
  };
  await refused(/no x-aws-sts token/, "");
  await refused(/incorrect SHA/, await tokenFor(sandbox, worker, "{}"));
  await refused(/does not match/, await tokenFor(sandbox, worker, body, "sts.amazonaws.com"));
  await refused(/node role/, await tokenFor(sandbox, master, body));
  worker.instance.hidden = true;
  await refused(/missing instance/);
  controller.clockOffsetMs = 3_600_000;
  await refused(/Signature expired/);
  const askedAt = Date.now();
  t.ok(Date.parse((await post({})).headers.date) - askedAt >= 3_599_000, "the header has whole seconds");
  worker.imds.expireCredentials();
  await refused(/token included in the request is expired/);
});

t.test("can be overloaded, reset, hung, stopped and given another CA", async (t) => {
  const { controller, tls } = await setUp(t);
  const health = (more = {}) => ask(`${controller.url}/healthz`, { ...tls, ...more });
  controller.inject({ times: 1, status: 429, headers: { "retry-after": "3" } });
  controller.inject({ times: 1, reset: true });
  t.match(await health(), { status: 429, headers: { "retry-after": "3" } });
  await t.rejects(health(), { code: "ECONNRESET" });
  controller.hang();
  await t.rejects(health({ signal: AbortSignal.timeout(100) }), { name: "AbortError" });
  controller.resume();
  t.match(await health(), { status: 200, text: "ok" });
  await controller.stop();
  await t.rejects(health(), { code: "ECONNREFUSED" });
  controller.signers.set("kubernetes-ca", await Authority.create());
  await controller.start();
  await t.rejects(health(), { message: /certificate/ });
});
