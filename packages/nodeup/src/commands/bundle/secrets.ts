import { escape } from "node:querystring";
import { parseJson, SILENT_LOG, withTimeout } from "@nodeboot/daemon";
import { parseNodeupConfig, parseUserData } from "@nodeboot/kops";
import { loadLedger } from "../../state/ledger.ts";
import { loadNodeState } from "../../state/node-state.ts";
import type { Services } from "../../system/services.ts";

const IMDS_PATIENCE_MS = 5000;
/** Where logins are on a node of which we have saved nothing, too. */
const LOGIN_FILES = [
  "/root/.docker/config.json",
  "/var/lib/kubelet/config.json",
  "/etc/containerd/config.toml",
  "/etc/environment",
  "/etc/sysconfig/kops-configuration",
];
const SECRET_VALUE =
  /(?:pass|secret|token|auth|key|user|login)\w*["']?\s*[=:]\s*(?:"((?:[^"\\]|\\.)+)"|'([^']+)'|([^\s"',;{[]+))/gi;

/** Every text that this node is known to hold in confidence, in the forms in which a log might show it. */
export async function knownSecrets(services: Services, signal: AbortSignal): Promise<Set<string>> {
  const { root, imds, credentials, clock } = services;
  const briefly = <T>(ask: (signal: AbortSignal) => Promise<T>): Promise<T | undefined> =>
    withTimeout(clock, IMDS_PATIENCE_MS, signal, ask).catch(() => undefined);
  const read = async (path: string): Promise<string> => (await root.readText(path).catch(() => "")) ?? "";
  const [role, served, state, ledger] = await Promise.all([
    briefly((signal) => credentials.get(signal)),
    briefly((signal) => imds.bytes("user-data", signal)),
    loadNodeState(root, SILENT_LOG).catch(() => undefined),
    loadLedger(root, SILENT_LOG).catch(() => undefined),
  ]);
  const userData = await parseUserData(
    served ?? (await root.read("/var/lib/cloud/instance/user-data.txt")) ?? Buffer.alloc(0),
  ).catch(() => undefined);
  const parsed = state && parseNodeupConfig(state.config.text);
  const config = parsed?.ok ? parsed.value : undefined;
  const decoded = (base64: string): string => Buffer.from(base64, "base64").toString();
  const parts = userData?.parts ?? [];

  // Of these, every line is the operator's own or a secret.
  const wholes = [
    ...Object.values(state?.config.secrets ?? {}).map(decoded),
    ...Object.values(state?.credentials ?? {}).map(({ key }) => key),
    ...(config?.FileAssets ?? []).map(({ content = "", isBase64 }) => (isBase64 ? decoded(content) : content)),
    ...(config?.Hooks ?? [])
      .flat()
      .flatMap(({ manifest = "", execContainer }) => [manifest, ...(execContainer?.command ?? [])]),
    ...parts.filter((part) => !part.includes("NODEUP_URL_")),
    ...(await Promise.all(
      (ledger ?? [])
        .filter(({ path }) => /^\/srv\/kubernetes\/.*\.(key|csv)$/.test(path))
        .map(({ path }) => read(path)),
    )),
  ];
  // Of these, only the values of settings whose names speak of a secret.
  const settings = [
    ...wholes,
    ...parts,
    state?.config.text ?? "",
    ...Object.values(state?.config.manifests ?? {}),
    ...(await Promise.all(LOGIN_FILES.map(read))),
  ];
  const values = [
    ...settings.flatMap(secretValuesIn),
    ...(config?.Hooks ?? [])
      .flat()
      .flatMap(({ execContainer }) => Object.values(execContainer?.environment ?? {}))
      .flatMap(piecesOf),
    ...(config?.APIServerConfig?.KubeAPIServer?.env ?? []).flatMap(({ value = "" }) => piecesOf(value)),
    ...(role ? [role.accessKeyId, role.secretAccessKey, role.sessionToken] : []),
  ];
  const forms = (secret: string): string[] => [
    secret,
    JSON.stringify(secret).slice(1, -1),
    escape(secret),
    Buffer.from(secret).toString("base64").replace(/=+$/, ""),
  ];
  return new Set([...wholes.flatMap(piecesOf), ...values].flatMap(forms));
}

/** A text's lines, and those of its words that could be a password. Paths, units and plain words stay readable. */
function piecesOf(text: string): string[] {
  const lines = text.split("\n").map((line) => line.trim());
  const words = text
    .split(/[\s"'=,;:]+/)
    .filter(
      (word) => word.length >= 8 && !/^\/|\.(service|target|mount|socket|timer)$|^[A-Za-z][a-z]{0,14}$/.test(word),
    );
  return [...lines.filter((line) => line.length >= 8), ...words];
}

function secretValuesIn(text: string): string[] {
  const named = [...text.matchAll(SECRET_VALUE)].map(
    ([, double, single, bare]) =>
      (double && (parseJson(`"${double}"`) as string | undefined)) ?? double ?? single ?? bare ?? "",
  );
  // A registry's login is `user:password` in base64.
  const logins = named
    .map((value) => Buffer.from(value, "base64").toString())
    .filter((login) => /^[!-~]+:[ -~]+$/.test(login));
  const inUrls = [...text.matchAll(/:\/\/[^\s/:]+:([^\s/]+)@/g)].map(([, password = ""]) => password);
  return [...named, ...logins.flatMap((login) => login.split(/:(.*)/, 2)), ...inUrls].filter(
    (value) => value.length >= 4 && !/^(\/|(true|false|null|root|Webhook)$)/.test(value),
  );
}
