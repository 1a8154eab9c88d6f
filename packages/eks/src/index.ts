export * from "./node-config.ts";
export * from "./user-data.ts";
