import type { Builder } from "../../builder.ts";

/** What both roles that serve the API have. */
export const API_SERVER_BUILDERS: readonly Builder[] = [];
