export * from "./credentials.ts";
export * from "./identity.ts";
export * from "./imds.ts";
export * from "./partition.ts";
