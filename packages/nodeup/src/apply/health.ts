import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";

export const KUBELET_HEALTH = "http://127.0.0.1:10248/healthz";

/** Resolves with the HTTP status. */
export type AskHealth = (url: string, signal: AbortSignal) => Promise<number | undefined>;

/** As kubelet probes: through no proxy, and with any certificate. Nothing is sent, and only the status is read. */
export const askHealth: AskHealth = async (url, signal) => {
  const get = url.startsWith("https:") ? httpsGet : httpGet;
  const request = get(url, { agent: false, rejectUnauthorized: false, signal }).on("error", () => {});
  const [response] = (await once(request, "response")) as [IncomingMessage];
  response.destroy();
  return response.statusCode;
};
