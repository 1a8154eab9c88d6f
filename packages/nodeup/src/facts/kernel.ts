import { release } from "node:os";
import type { Root } from "../system/root.ts";

/** Whether the running kernel's index lists a module: `builtin` for those built in, `dep` for those on disk. */
export async function listsModule(root: Root, index: "builtin" | "dep", name: string): Promise<boolean> {
  const text = await root.readText(`/lib/modules/${release()}/modules.${index}`);
  return text?.replaceAll("-", "_").includes(`/${name}.ko`) ?? false;
}

/**
 * The running kernel's release, unless the modules that RHEL 10 packages apart are there. A kernel of the operator's
 * own has them, and has no such package.
 */
export async function kernelWithoutExtraModules(root: Root): Promise<string | undefined> {
  const has = (await listsModule(root, "dep", "br_netfilter")) || (await listsModule(root, "builtin", "br_netfilter"));
  return has ? undefined : release();
}
