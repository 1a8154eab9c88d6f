export const QUANTITY = /^\+?(\d+(?:\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/;

/** The amount in a Kubernetes quantity such as `100m` or `1Gi`. NaN for anything else, or for a negative one. */
export function parseQuantity(text: string | undefined): number {
  const [, digits, suffix = ""] = QUANTITY.exec(text ?? "") ?? [];
  if (/\d/.test(suffix)) return Number(`${digits}${suffix}`);
  if (suffix.endsWith("i")) return Number(digits) * 1024 ** " KMGTPE".indexOf(suffix.charAt(0));
  return Number(`${digits}e${3 * ("num kMGTPE".indexOf(suffix || " ") - 3)}`);
}

/** A quantity as a decimal. As in Go, it keeps the places that its unit gives it: 100m is 0.100. */
export function quantityAsDecimal(text: string): string {
  const [, digits = "", suffix = ""] = QUANTITY.exec(text) ?? [];
  const places = (digits.split(".")[1]?.length ?? 0) - Math.round(Math.log10(parseQuantity(`1${suffix}`)));
  const amount = parseQuantity(text);
  return places > 0 ? amount.toFixed(Math.min(places, 9)) : String(amount);
}
