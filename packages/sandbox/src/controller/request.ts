export interface BootstrapRequest {
  readonly apiVersion: unknown;
  readonly includeNodeConfig: boolean;
  readonly certs: Readonly<Record<string, string>>;
  readonly keypairIds: Readonly<Record<string, string>>;
}

const isObject = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const isTextMap = (value: unknown): value is Record<string, string> =>
  isObject(value) && Object.values(value).every((one) => typeof one === "string");

/** Decodes as Go does, without regard to the case of keys. A string is the reason that it cannot. */
export function decodeRequest(body: string): BootstrapRequest | string {
  let json: unknown;
  try {
    json = JSON.parse(body);
  } catch {
    const first = body.trim()[0];
    if (first === undefined || first === "{") return "unexpected end of JSON input";
    return `invalid character '${first}' looking for beginning of value`;
  }
  const mistyped = "json: cannot unmarshal value into Go value of type nodeup.BootstrapRequest";
  if (!isObject(json)) return mistyped;
  const fields = new Map<string, unknown>(Object.entries(json).map(([key, value]) => [key.toLowerCase(), value]));
  const [certs, keypairIds] = [fields.get("certs") ?? {}, fields.get("keypairids") ?? {}];
  const includeNodeConfig = fields.get("includenodeconfig") ?? false;
  if (!isTextMap(certs) || !isTextMap(keypairIds) || typeof includeNodeConfig !== "boolean") return mistyped;
  return { apiVersion: fields.get("apiversion"), includeNodeConfig, certs, keypairIds };
}
