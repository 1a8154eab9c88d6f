import { createAwsApi } from "@nodeboot/aws";
import { DaemonError } from "@nodeboot/daemon";
import { addressOf } from "../controller/connection.ts";
import { readConfigReply, type ServedConfig } from "../controller/protocol.ts";
import { planFrom, type Planning } from "../join/planning.ts";
import type { NodeState } from "../state/node-state.ts";
import type { Answer } from "./authentication.ts";
import { tryEach } from "./chain.ts";
import type { NodeExamination } from "./examination.ts";

/** Finds a config with the hash that user data names, and plans from it. */
export async function checkHash(
  answers: readonly Answer[],
  saved: NodeState | undefined,
  exam: NodeExamination,
): Promise<Planning | undefined> {
  const { chain, boot, world, identity, options, signal } = exam;
  const asked = answers.filter(({ reply }) => reply.status !== 409);
  if (!saved && asked.length === 0) {
    if (answers.length === 0) return undefined;
    for (const link of ["hash", "assets"] as const)
      chain.skip(link, "no config is saved, and the controller serves none to a Ready node");
    return undefined;
  }
  const { values, errors } = await tryEach(asked, (answer) =>
    Promise.resolve(answer).then((one) => configIn(one, exam)),
  );
  const served = saved?.config ?? values[0];
  const aws = createAwsApi({ ...world, region: identity.region });
  const inputs = { boot, identity, aws, arch: options.arch, savedType: saved?.instanceType };
  const planned = served && (await planFrom(served, inputs, world, signal));
  const evidence = `the ${saved ? "saved" : "served"} config has hash ${boot.NodeupConfigHash}, and makes a plan`;
  chain.anyOf("hash", planned ? [evidence] : [], errors);
  return planned;
}

function configIn({ endpoint, reply }: Answer, { boot }: NodeExamination): ServedConfig {
  if (reply.status === 200) return readConfigReply(reply.body, boot.NodeupConfigHash);
  throw new DaemonError(
    "NODE_CONFIG_UNAVAILABLE",
    `${addressOf(endpoint)} knows this instance but failed to build its config: the instance's tag names no instance group, or the controller cannot read that group's config or secrets from the state store`,
    {
      retryable: true,
      hint: `check that the tag kops.k8s.io/instancegroup is ${boot.InstanceGroupName}, and run \`kops update cluster --yes\`; the controller logs "failed to build node config" with the reason`,
    },
  );
}
