import { createAwsApi } from "@nodeboot/aws";
import { DaemonError } from "@nodeboot/daemon";
import type { NodeupConfig } from "@nodeboot/kops";
import { addressOf } from "../controller/connection.ts";
import { readConfigReply, type ServedConfig } from "../controller/protocol.ts";
import { gatherFacts, type HostFacts } from "../facts/index.ts";
import { readNodeupConfig } from "../join/config-files.ts";
import { describeInstanceType, type InstanceTypeInfo } from "../join/instance-type.ts";
import { buildPlan, type Plan } from "../plan/index.ts";
import type { NodeState } from "../state/node-state.ts";
import type { Answer } from "./authentication.ts";
import { tryEach } from "./chain.ts";
import type { NodeExamination } from "./examination.ts";

export interface Planned {
  readonly config: NodeupConfig;
  readonly facts: HostFacts;
  readonly plan: Plan;
}

/** Finds a config with the hash that user data names, and plans from it. */
export async function checkHash(
  answers: readonly Answer[],
  saved: NodeState | undefined,
  exam: NodeExamination,
): Promise<Planned | undefined> {
  const { chain, boot } = exam;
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
  const planned = served && (await planFrom(served, saved?.instanceType, exam));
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

async function planFrom(
  served: ServedConfig,
  savedType: InstanceTypeInfo | undefined,
  { world, boot, identity, options, signal }: NodeExamination,
): Promise<Planned> {
  const config = readNodeupConfig(served.text, world.log);
  const { ec2 } = createAwsApi({ ...world, region: identity.region });
  const describe = async (): Promise<InstanceTypeInfo> =>
    savedType?.name === identity.instanceType ? savedType : describeInstanceType(ec2, identity.instanceType, signal);
  const { imds, root } = world;
  const facts = await gatherFacts(
    { boot, config, identity, imds, root, arch: options.arch, describeInstanceType: describe },
    signal,
  );
  const secrets = Object.fromEntries(
    Object.entries(served.secrets).map(([name, value]) => [name, Buffer.from(value, "base64")]),
  );
  return { config, facts, plan: buildPlan({ boot, config, secrets, facts }) };
}
