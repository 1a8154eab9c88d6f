import manifest from "../../../package.json" with { type: "json" };

/** The build fills it in. */
declare const NODEBOOT_COMMIT: string | undefined;

export const VERSION: string = manifest.version;

export interface Build {
  readonly version: string;
  readonly commit: string;
  readonly node: string;
}

export const BUILD: Build = {
  version: VERSION,
  commit: typeof NODEBOOT_COMMIT === "string" ? NODEBOOT_COMMIT : "unknown",
  node: process.version,
};

export function describeBuild(program: string, { version, commit, node }: Build = BUILD): string {
  return `${program} ${version} (nodeboot, Node ${node}) commit ${commit}`;
}
