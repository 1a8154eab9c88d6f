import { createInterface } from "node:readline/promises";
import { fromEnv, fromNodeProviderChain } from "@aws-sdk/credential-providers";
import { sdkTransport } from "@nodeboot/aws";
import { DaemonError, Egress, errorMessage, type Runtime, untilAborted, usageError } from "@nodeboot/daemon";
import { loadSharedConfigFiles } from "@smithy/core/config";
import type { Settings } from "../flags.ts";

const LOGIN_TIMEOUT_MS = 20_000;
/** The SDK warns where both a profile and keys are set. We have already chosen between them. */
const QUIET = { debug() {}, info() {}, warn() {}, error() {} };

export interface ClientSettings {
  readonly region: string;
  readonly profile: string | undefined;
  readonly credentials: ReturnType<typeof fromEnv>;
  readonly requestHandler: object;
  readonly maxAttempts: number;
}

/** Finds the region and credentials in the AWS CLI's order, where that differs from the SDK's. */
export async function logIn(
  settings: Settings,
  { env, signal }: Runtime,
  defaultRegion?: string,
): Promise<ClientSettings> {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const profile = settings.profile ?? (env.AWS_PROFILE || env.AWS_DEFAULT_PROFILE || undefined);
  const { configFile, credentialsFile } = await loadSharedConfigFiles();
  if (profile && !(profile in configFile || profile in credentialsFile))
    throw usageError(`there is no AWS profile ${JSON.stringify(profile)}`);
  const stored = { ...configFile[profile ?? "default"], ...credentialsFile[profile ?? "default"] };
  const region = settings.region ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION || stored.region || defaultRegion);
  if (!region) throw usageError("no region is set; give --region, AWS_REGION, or a profile that has one");
  if (!/^[a-z]+(-[a-z]+)+-\d+$/.test(region)) throw usageError(`${JSON.stringify(region)} is not the name of a region`);

  const transport = sdkTransport(
    new Egress({ ...env, SSL_CERT_FILE: env.AWS_CA_BUNDLE || stored.ca_bundle || env.SSL_CERT_FILE }),
    () => {},
  );
  // The calls that fetch credentials come with no signal.
  const requestHandler: typeof transport = {
    handle: (request, options) =>
      transport.handle(request, { abortSignal: options?.abortSignal ?? AbortSignal.timeout(LOGIN_TIMEOUT_MS) }),
  };
  const provider =
    !settings.profile && env.AWS_ACCESS_KEY_ID
      ? fromEnv()
      : fromNodeProviderChain({ profile, logger: QUIET, mfaCodeProvider, clientConfig: { region, requestHandler } });
  const credentials: typeof provider = (options?: object) =>
    provider(options).catch((error: unknown) => {
      throw new DaemonError("CREDENTIALS_MISSING", `there are no AWS credentials: ${errorMessage(error)}`, {
        hint: "see whether `aws sts get-caller-identity` works, with the same profile",
      });
    });
  // Once, before the clients ask side by side, so that a person is asked for one MFA code.
  await untilAborted(credentials(), signal);
  return { region, profile, credentials, requestHandler, maxAttempts: 1 };
}

async function mfaCodeProvider(device: string): Promise<string> {
  if (!process.stdin.isTTY) throw new Error(`the profile needs an MFA code for ${device}, and there is no terminal`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return terminal.question(`Enter the MFA code for ${device}: `).finally(() => terminal.close());
}
