import { DaemonError, withTimeout } from "@nodeboot/daemon";
import { type Credential, credentialFault, expiryOf } from "../../pki/certificates.ts";
import { trueTime } from "../../sources/examination.ts";
import { nodeNameIn, previousOwner, readKubeletCredential } from "../../state/identity.ts";
import type { NodeState } from "../../state/node-state.ts";
import type { Exec } from "../../system/exec.ts";
import { KUBELET_KUBECONFIG } from "../../system/paths.ts";
import { Systemd } from "../../system/systemd.ts";
import type { NodeExamination } from "./index.ts";

const UNIT = "kubelet.service";
const DAY_MS = 86_400_000;
const WARN_DAYS = 30;

export interface KubeletLogin {
  readonly nodeName: string;
  readonly credential: Credential;
}

/** Returns kubelet's login, when the node should be known to the API server. */
export async function checkKubelet(
  stored: NodeState | undefined,
  warming: boolean,
  exam: NodeExamination,
): Promise<KubeletLogin | undefined> {
  const { checkup, services, identity } = exam;
  const owner = await previousOwner(services.root, stored, identity);
  if (owner) {
    throw new DaemonError("FOREIGN_IDENTITY", `this disk holds the identity of ${owner}`, {
      hint: "`systemctl restart kops-configuration` discards it; bake images from an instance that has never joined",
    });
  }
  if (!stored?.credentials.kubelet && (await services.root.readText(KUBELET_KUBECONFIG)) === undefined) {
    checkup.skip("this node has not joined yet; `nodeup status` shows how far it is", "kubelet", "API server");
    return undefined;
  }

  const login = await readLogin(exam);
  const days = Math.floor((expiryOf(login.credential) - trueTime(services)) / DAY_MS);
  const evidence = `the credentials of ${login.nodeName} are valid for ${days} days`;
  if (warming) {
    checkup.pass("kubelet", `${evidence}; kubelet is off on purpose while the instance is in a warm pool`);
    checkup.skip("an instance in a warm pool does not register", "API server");
    return undefined;
  }
  const { exec, clock } = services;
  await checkup.check("kubelet", async () => {
    if (exec) await withTimeout(clock, exam.patienceMs, exam.signal, (signal) => requireActive(exec, signal));
    const message = `${evidence}; ${exec ? `${UNIT} is active` : "the unit is not looked at under --root"}`;
    // A node that signs for itself has a link for all its certificates.
    if (days >= WARN_DAYS || exam.runsApiServer) return checkup.pass("kubelet", message);
    const hint = "replace the instance before then; the controller renews nothing for a Ready node";
    checkup.fail("kubelet", new DaemonError("CERTIFICATES_EXPIRING", message, { hint }), "warning");
  });
  return login;
}

async function readLogin({ services, caBundle, runsApiServer }: NodeExamination): Promise<KubeletLogin> {
  const remedy = runsApiServer ? "it signs a new one" : "the controller issues a new one once the Node is not Ready";
  const invalid = (fault: string): DaemonError =>
    new DaemonError("KUBELET_CREDENTIALS_INVALID", `the certificate in ${KUBELET_KUBECONFIG} ${fault}`, {
      hint: `run \`systemctl restart kops-configuration\`; ${remedy}`,
    });
  const credential = await readKubeletCredential(services.root);
  if (!credential) throw invalid("is missing");
  const nodeName = nodeNameIn(credential);
  const fault = credentialFault(credential, { commonName: `system:node:${nodeName}`, caBundle }, trueTime(services));
  if (fault) throw invalid(fault);
  return { nodeName, credential };
}

async function requireActive(exec: Exec, signal: AbortSignal): Promise<void> {
  const { LoadState, ActiveState, SubState } = await new Systemd(exec).show(UNIT, signal);
  // A kubelet that keeps crashing is "activating".
  if (ActiveState === "active") return;
  const { stdout } = await exec(["journalctl", `--unit=${UNIT}`, "--lines=8", "--output=cat", "--no-pager"], {
    signal,
  });
  const lines = stdout.split("\n").flatMap((line) => (line ? `\n    ${line.slice(0, 400)}` : []));
  throw new DaemonError(
    "KUBELET_NOT_RUNNING",
    `${UNIT} is ${LoadState}, ${ActiveState} (${SubState})${lines.join("")}`,
    { hint: "read `journalctl -u kubelet -u containerd -b`" },
  );
}
