import { posix } from "node:path";
import { layoutOf } from "../../facts/layout.ts";
import { executable } from "../assets.ts";
import type { Contribution, PlanInput } from "../builder.ts";
import { ADMINISTRATORS, certificateRequest, kubeconfig } from "../credentials.ts";
import { fileId } from "../make-task.ts";
import type { Task } from "../task.ts";

const NAME = "kubecfg";

/** For an operator who logs in to an instance that serves the API. */
export function kubectl(input: PlanInput): Contribution {
  return {
    certificates: [certificateRequest(input, NAME, { commonName: NAME, organization: ADMINISTRATORS })],
    tasks: [
      executable(input, "kubectl", `${layoutOf(input.facts.distribution).tools}/kubectl`),
      kubeconfig(input, NAME, "/var/lib/kubectl/kubeconfig"),
      ...inDefaultHome(input),
    ],
  };
}

function inDefaultHome(input: PlanInput): Task[] {
  if (!input.facts.defaultUser) return [];
  const { home, ...owner } = input.facts.defaultUser;
  const path = posix.join(home, ".kube");
  const folder: Task = { id: fileId(path), kind: "directory", path, mode: 0o700, owner, after: [] };
  const login = kubeconfig(input, NAME, `${path}/config`, { owner });
  return [folder, { ...login, after: [...login.after, folder.id] }];
}
