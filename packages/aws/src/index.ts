export * from "./api.ts";
export * from "./credentials.ts";
export * from "./identity.ts";
export { Imds, imdsEndpoint } from "./imds.ts";
export * from "./instances.ts";
export * from "./partition.ts";
export type { ResourceRecordSet as ListedSet } from "@aws-sdk/client-route-53";
export { AwsError } from "./aws-error.ts";
