export const CONTROLLER_PORT = 3988;

/** What kOps puts in a record until a control-plane instance writes its own address. */
export const PLACEHOLDER_ADDRESSES: readonly string[] = ["203.0.113.123", "fd00:dead:add::"];

export function controllerName(cluster: string): string {
  return `kops-controller.internal.${cluster}`;
}

/** The API's names, which kOps creates: as plain sets, or as aliases of a load balancer. */
export function apiNames(cluster: string): { readonly external: string; readonly internal: string } {
  return { external: `api.${cluster}`, internal: `api.internal.${cluster}` };
}
