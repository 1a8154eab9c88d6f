import { kubernetesMinor } from "@nodeboot/kops";
import { executable } from "../assets.ts";
import type { PlanInput } from "../builder.ts";
import { layoutOf } from "../layout.ts";
import { linesFile } from "../make-task.ts";
import { renderYaml } from "../render/yaml.ts";
import type { Task } from "../task.ts";

const NAME = "ecr-credential-provider";
const CONFIG_FILE = "/var/lib/kubelet/credential-provider.conf";
const REGISTRIES = [
  "*.dkr.ecr.*.amazonaws.com",
  "*.dkr.ecr.*.amazonaws.com.cn",
  "*.dkr.ecr-fips.*.amazonaws.com",
  "*.dkr.ecr.us-iso-east-1.c2s.ic.gov",
];

export interface CredentialProvider {
  readonly binary: Task;
  readonly config: Task;
  readonly kubeletFlags: readonly string[];
  readonly path: string;
  readonly matchImages: readonly string[];
}

/** The plugin through which kubelet logs in to ECR with the instance's role. */
export function ecrCredentialProvider(input: PlanInput): CredentialProvider | undefined {
  // An older kubelet has this built in.
  if (kubernetesMinor(input.config.KubernetesVersion) < 27) return undefined;
  const knowsRegion = input.release.ecrProviderKnowsRegion;
  const { useECRCredentialsForMirrors, registryMirrors = {} } = input.config.containerdConfig;
  const mirrored = useECRCredentialsForMirrors ? Object.keys(registryMirrors).sort() : [];
  const provider = {
    name: NAME,
    apiVersion: "credentialprovider.kubelet.k8s.io/v1",
    args: ["get-credentials"],
    env: knowsRegion ? [{ name: "AWS_REGION", value: input.facts.identity.region }] : undefined,
    matchImages: [...REGISTRIES, ...(knowsRegion ? [] : ["*.dkr.ecr.us-isob-east-1.sc2s.sgov.gov"]), ...mirrored],
    defaultCacheDuration: "12h",
  };
  const binaries = layoutOf(input.facts.distribution).kubeletBinaries;
  const document = { apiVersion: "kubelet.config.k8s.io/v1", kind: "CredentialProviderConfig", providers: [provider] };
  return {
    binary: executable(input, NAME, `${binaries}/${NAME}`),
    path: `${binaries}/${NAME}`,
    matchImages: provider.matchImages,
    config: linesFile(CONFIG_FILE, renderYaml(document)),
    kubeletFlags: [
      `--image-credential-provider-config=${CONFIG_FILE}`,
      `--image-credential-provider-bin-dir=${binaries}`,
    ],
  };
}
