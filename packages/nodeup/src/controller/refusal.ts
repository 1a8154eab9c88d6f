import { DaemonError } from "@nodeboot/daemon";
import type { Reply } from "./connection.ts";

const QUOTED_LIMIT = 300;
const CONTROLLER_LOG = "`kubectl -n kube-system logs -l k8s-app=kops-controller --tail=200`";

/** Explains a reply other than 200. Each passes with time or with a change elsewhere, so each is retried. */
export function refusal(address: string, reply: Reply, signedAs: string): DaemonError {
  const { status, body } = reply;
  const message = `kops-controller at ${address} answered ${status}: ${body.trim().slice(0, QUOTED_LIMIT)}`;
  const passing = (hint: string): { retryable: true; hint: string } => ({ retryable: true, hint });
  if (status === 403) {
    const hint = `run \`nodeup doctor\`; the controller logs its reason as "verify err" in ${CONTROLLER_LOG}`;
    return new DaemonError("CONTROLLER_FORBIDDEN", `${message} (${signedAs})`, passing(hint));
  }
  if (status === 409) {
    const hint = "delete the Node object, or wait until it is NotReady; the controller serves no Ready node";
    return new DaemonError(
      "NODE_ALREADY_READY",
      `${message}, but this machine holds no valid credentials`,
      passing(hint),
    );
  }
  if (status === 400 && body.includes("keypair ID")) {
    const hint = "a CA rotation is under way; finish the rolling update of the control plane, or replace this instance";
    return new DaemonError("KEYPAIR_MISMATCH", message, passing(hint));
  }
  if (status === 400 && body.includes("node config")) {
    const hint =
      "check the instance's kops.k8s.io/instancegroup tag, and that `kops update cluster` has written that group";
    return new DaemonError("NODE_CONFIG_UNAVAILABLE", message, passing(hint));
  }
  if (status === 429 || status === 503) {
    const details = { ...passing("it is busy; nodeup is backing off"), retryAfterMs: retryAfterMs(reply) };
    return new DaemonError("CONTROLLER_BUSY", message, details);
  }
  return new DaemonError("CONTROLLER_REFUSED", message, passing(`read ${CONTROLLER_LOG}`));
}

/** Retry-After is a number of seconds or a date, which is by the sender's clock. */
export function retryAfterMs({ retryAfter = "", date = "" }: Pick<Reply, "retryAfter" | "date">): number | undefined {
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.parse(date);
  return ms > 0 ? ms : undefined;
}
