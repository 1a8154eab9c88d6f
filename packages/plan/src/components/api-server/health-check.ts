import { DaemonError } from "@nodeboot/daemon";
import { formatProblem, readYamlDocuments } from "@nodeboot/kops";
import * as z from "zod/mini";
import type { PlanInput } from "../../builder.ts";
import type { CertificateRequest } from "../../certificate-request.ts";
import { certificateRequest, pemFile, podRestart, required } from "../../credentials.ts";
import { directory, file, systemUser } from "../../make-task.ts";
import type { Task } from "../../task.ts";
import { API_SERVER } from "./part.ts";

const HEALTH_CHECK = "kube-apiserver-healthcheck";
const SECRETS = `/etc/kubernetes/${HEALTH_CHECK}/secrets`;
/** The sidecar runs as this user. */
const USER_ID = 10012;
export const HEALTH_CHECK_PORT = 3990;

/** The proxy that lends kubelet's probes a client certificate, so that anonymous requests can stay off. */
export interface Sidecar {
  readonly containers: readonly { readonly name: string }[];
  readonly volumes: readonly object[];
  readonly mounted: readonly Task[];
  readonly tasks: readonly Task[];
  readonly certificate: CertificateRequest;
}

export function healthCheckSidecar(input: PlanInput): Sidecar | undefined {
  const entry = input.config.staticManifests?.find(({ key }) => key === HEALTH_CHECK);
  if (!entry) return undefined;
  const path = required(entry.path, `the path of ${HEALTH_CHECK} in staticManifests`);
  const { containers, volumes } = storedPod(path, input.manifests[path] ?? "");
  const certificate = certificateRequest(input, HEALTH_CHECK, { commonName: HEALTH_CHECK });
  const owner = { uid: USER_ID, gid: 0 };
  const files = [
    file(`${SECRETS}/ca.crt`, certificate.caBundle, { owner }),
    pemFile(HEALTH_CHECK, "certificate", `${SECRETS}/client.crt`, { owner }),
    pemFile(HEALTH_CHECK, "key", `${SECRETS}/client.key`, { owner, mode: 0o600 }),
  ];
  const mounted = [directory(SECRETS), ...files];
  const healthUrl = `http://127.0.0.1:${HEALTH_CHECK_PORT}/.${HEALTH_CHECK}/healthz`;
  const restarts = containers
    .slice(0, 1)
    .map(({ name }) => ({ ...podRestart(input, name, files, healthUrl), pod: `${API_SERVER}-` }));
  const tasks = [systemUser(HEALTH_CHECK, USER_ID, SECRETS), ...mounted, ...restarts];
  return { containers, volumes, mounted, tasks, certificate };
}

function storedPod(path: string, text: string): Pick<Sidecar, "containers" | "volumes"> {
  const named = z.array(z.looseObject({ name: z.string() }));
  const schema = z.object({ spec: z.object({ containers: named.check(z.minLength(1)), volumes: z.nullish(named) }) });
  const documents = readYamlDocuments(text);
  const { data } = schema.safeParse(documents.ok ? documents.value[0] : undefined);
  if (data) return { containers: data.spec.containers, volumes: data.spec.volumes ?? [] };
  const cause = documents.ok ? "is not a pod with a container" : documents.problems.map(formatProblem).join("; ");
  throw new DaemonError("CONFIG_INVALID", `the manifest ${path} in the state store: ${cause}`, {
    retryable: false,
    hint: "run kops update cluster, which writes it again",
  });
}
