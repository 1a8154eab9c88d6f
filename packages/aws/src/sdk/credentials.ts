export { createCredentialChain, fromEnv } from "@aws-sdk/credential-providers";
