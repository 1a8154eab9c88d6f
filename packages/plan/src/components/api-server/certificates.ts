import type { PlanInput } from "../../builder.ts";
import { CA_FILE, certificateRequest, pemFile, required } from "../../credentials.ts";
import { file } from "../../make-task.ts";
import type { Task } from "../../task.ts";
import { apiServerNames } from "./names.ts";
import { API_SERVER, apiServerFile, type ApiServerPart, givenSettings } from "./part.ts";

const ETCD_CA = "etcd-clients-ca";
const AGGREGATOR_CA = "apiserver-aggregator-ca";

export function servingCertificate(input: PlanInput): ApiServerPart {
  const [tlsCertFile, tlsPrivateKeyFile] = pairPaths("server");
  // Load balancers and clients of any age dial this one.
  const subject = { commonName: "kubernetes-master", serves: apiServerNames(input.config), needsRsa: true };
  return {
    certificates: [certificateRequest(input, API_SERVER, subject)],
    // AWS's web identity federation wants to be shown the CA too.
    reads: [pemFile(API_SERVER, "chain", tlsCertFile), keyFile(API_SERVER, tlsPrivateKeyFile)],
    settings: { tlsCertFile, tlsPrivateKeyFile, clientCAFile: givenSettings(input).clientCAFile || CA_FILE },
  };
}

export function etcdClient(input: PlanInput): ApiServerPart {
  const [etcdCertFile, etcdKeyFile] = pairPaths("etcd-client");
  const etcdCAFile = apiServerFile("etcd-ca.crt");
  return {
    certificates: [certificateRequest(input, "etcd-client", { commonName: API_SERVER }, ETCD_CA)],
    reads: [...pairFiles("etcd-client"), trustFile(input, ETCD_CA, etcdCAFile)],
    settings: { etcdCAFile, etcdCertFile, etcdKeyFile },
  };
}

export function aggregatorClient(input: PlanInput): ApiServerPart {
  const [proxyClientCertFile, proxyClientKeyFile] = pairPaths("apiserver-aggregator");
  const requestheaderClientCAFile = apiServerFile(`${AGGREGATOR_CA}.crt`);
  return {
    certificates: [certificateRequest(input, "apiserver-aggregator", { commonName: "aggregator" }, AGGREGATOR_CA)],
    reads: [...pairFiles("apiserver-aggregator"), trustFile(input, AGGREGATOR_CA, requestheaderClientCAFile)],
    settings: { proxyClientCertFile, proxyClientKeyFile, requestheaderClientCAFile },
  };
}

export function kubeletClient(input: PlanInput): ApiServerPart {
  const [kubeletClientCertificate, kubeletClientKey] = pairPaths("kubelet-api");
  return {
    certificates: [certificateRequest(input, "kubelet-api", { commonName: "kubelet-api" })],
    reads: pairFiles("kubelet-api"),
    settings: { kubeletClientCertificate, kubeletClientKey },
  };
}

function pairPaths(name: string): [certificate: string, key: string] {
  return [apiServerFile(`${name}.crt`), apiServerFile(`${name}.key`)];
}

function pairFiles(name: string): Task[] {
  const [certificate, key] = pairPaths(name);
  return [pemFile(name, "certificate", certificate), keyFile(name, key)];
}

function keyFile(name: string, path: string): Task {
  return pemFile(name, "key", path, { mode: 0o600 });
}

function trustFile({ config }: PlanInput, keyset: string, path: string): Task {
  return file(path, required(config.CAs[keyset], `CAs.${keyset}`));
}
