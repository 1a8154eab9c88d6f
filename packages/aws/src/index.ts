export * from "./api.ts";
export * from "./credentials.ts";
export * from "./identity.ts";
export { Imds, imdsEndpoint } from "./imds.ts";
export * from "./partition.ts";
export { AwsError } from "./aws-error.ts";
