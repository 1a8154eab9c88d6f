export const QUANTITY = /^\+?(\d+(?:\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/;

/** The amount in a Kubernetes quantity such as `100m` or `1Gi`. NaN for anything else, or for a negative one. */
export function parseQuantity(text: string | undefined): number {
  const [, digits, suffix = ""] = QUANTITY.exec(text ?? "") ?? [];
  if (/\d/.test(suffix)) return Number(`${digits}${suffix}`);
  if (suffix.endsWith("i")) return Number(digits) * 1024 ** " KMGTPE".indexOf(suffix.charAt(0));
  return Number(`${digits}e${3 * ("num kMGTPE".indexOf(suffix || " ") - 3)}`);
}
