import { DaemonError } from "@nodeboot/daemon";
import { TOKEN_SECRETS } from "@nodeboot/kops";
import type { PlanInput } from "../../builder.ts";
import { required, signingKeyFile } from "../../credentials.ts";
import { file } from "../../make-task.ts";
import { apiServerFile, type ApiServerPart, givenSettings } from "./part.ts";

const PRIVATE = { mode: 0o600, secret: true };

export function serviceAccountKeys(input: PlanInput): ApiServerPart {
  const { serviceAccountKeyFile = [], serviceAccountSigningKeyFile: operatorsKey } = givenSettings(input);
  const [publicPath, keyPath] = [apiServerFile("service-account.pub"), apiServerFile("service-account.key")];
  const trusted = required(
    input.config.APIServerConfig?.ServiceAccountPublicKeys,
    "APIServerConfig.ServiceAccountPublicKeys",
  );
  return {
    reads: [
      file(publicPath, trusted, { mode: 0o600 }),
      ...(operatorsKey === undefined ? [signingKeyFile(input, "service-account", keyPath)] : []),
    ],
    settings: {
      serviceAccountKeyFile: [...serviceAccountKeyFile, publicPath],
      serviceAccountSigningKeyFile: operatorsKey ?? keyPath,
    },
  };
}

export function encryptionAtRest({ config, secrets: { encryptionconfig } }: PlanInput): ApiServerPart {
  if (!config.APIServerConfig?.EncryptionConfigSecretHash) return {};
  if (!encryptionconfig?.length) {
    throw new DaemonError("CONFIG_INVALID", "encryption is on, but the secret encryptionconfig is missing or empty", {
      retryable: false,
      hint: "store it with kops create secret encryptionconfig",
    });
  }
  const path = apiServerFile("encryptionconfig.yaml");
  return { reads: [file(path, encryptionconfig, PRIVATE)], settings: { encryptionProviderConfig: path } };
}

/** As in kOps, the file is always written, and counts only where `tokenAuthFile` names it. */
export function staticTokens(input: PlanInput): ApiServerPart {
  const rows = TOKEN_SECRETS.flatMap((user) => {
    const token = input.secrets[user];
    const groups = user === "admin" ? ["system:masters"] : [];
    return token ? [Buffer.from(token).toString(), user, user, ...groups].join(",") : [];
  });
  const path = apiServerFile("known_tokens.csv");
  const tokens = [file(path, rows.join("\n"), PRIVATE)];
  return givenSettings(input).tokenAuthFile === path ? { reads: tokens } : { tasks: tokens };
}
