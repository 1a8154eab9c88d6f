import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import type { Asset, Worker } from "@nodeboot/sandbox";
import type { Lab } from "./lab.ts";

export interface UserDataOptions {
  /** What it downloads and runs. Default: the stand-in for kOps's nodeup. */
  readonly nodeup?: Asset;
  /** The version of kOps in that stand-in's URL. Default: 1.36.2, whose config the sandbox writes. */
  readonly kopsVersion?: string;
  /** The installer waits for the unit that it restarts, as up to kOps 1.34. */
  readonly blocks?: boolean;
  /** The boot config is gzipped, as with `compressUserData`. */
  readonly compressed?: boolean;
  /** Further shell scripts by file name, as with `additionalUserData`. cloud-init runs them in the order of names. */
  readonly parts?: Readonly<Record<string, string>>;
  /** As with `egressProxy`. */
  readonly proxy?: { readonly url: string; readonly excludes: string };
}

/** The stand-in appends its flags to this file whenever it is run to configure the machine. */
export const KOPS_NODEUP_RAN = "/var/log/kops-nodeup.ran";

export function offerKopsNodeup({ sandbox }: Pick<Lab, "sandbox">, version = "1.36.2", blocks = false): Asset {
  const text = readFileSync(new URL("kops-nodeup.sh", import.meta.url), "utf8");
  const standIn = blocks ? text.replace("NO_BLOCK=--no-block", "NO_BLOCK=''") : text;
  return sandbox.assets.add(`/binaries/kops/${version}/linux/amd64/nodeup`, standIn);
}

function proxyBlock({ url, excludes }: NonNullable<UserDataOptions["proxy"]>): string {
  const settings = [`http_proxy=${url}`, `https_proxy=${url}`, `no_proxy=${excludes}`, `NO_PROXY=${excludes}`];
  return `{
${settings.map((setting) => `  echo "${setting}"`).join("\n")}
} >> /etc/environment
export ${settings.join(" ")}
echo 'DefaultEnvironment=${settings.join(" ")}' >> /etc/systemd/system.conf
systemctl daemon-reload
systemctl daemon-reexec`;
}

function script(lab: Pick<Lab, "sandbox">, worker: Pick<Worker, "conf">, options: UserDataOptions): string {
  const { nodeup = offerKopsNodeup(lab, options.kopsVersion, options.blocks), compressed, proxy } = options;
  const bootConfig = readFileSync(worker.conf, "utf8");
  const writeBootConfig = compressed
    ? `echo "${gzipSync(bootConfig).toString("base64")}" | base64 -d | gzip -d > conf/kube_env.yaml`
    : `cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\n${bootConfig}\n__EOF_KUBE_ENV`;
  return `#!/bin/bash
set -o errexit
set -o nounset
set -o pipefail

NODEUP_URL_AMD64=${nodeup.url}
NODEUP_HASH_AMD64=${nodeup.sha256}
NODEUP_URL_ARM64=${nodeup.url}
NODEUP_HASH_ARM64=${nodeup.sha256}

export AWS_REGION=${lab.sandbox.cloud.region}

${proxy ? proxyBlock(proxy) : ""}

sysctl -w net.ipv4.tcp_rmem='4096 87380 16777216' || true

function ensure-install-dir() {
  mkdir -p /opt/kops/{bin,conf}
  cd /opt/kops
}

function download-release() {
  cd /opt/kops/bin
  until sha256sum --status --check <<< "$NODEUP_HASH_AMD64  nodeup"; do
    curl --fail --silent --show-error --output nodeup "$NODEUP_URL_AMD64" && continue
    echo "== Failed to download $NODEUP_URL_AMD64 =="
    echo "== All downloads failed; sleeping before retrying =="
    sleep 1
  done
  chmod +x nodeup
  ./nodeup --install-systemd-unit --conf=/opt/kops/conf/kube_env.yaml --v=8
}

ensure-install-dir

${writeBootConfig}

download-release
`;
}

function multipart(parts: Readonly<Record<string, string>>): string {
  const bodies = Object.entries(parts).map(([name, body]) =>
    [
      "--MIMEBOUNDARY",
      `Content-Disposition: attachment; filename="${name}"`,
      "Content-Transfer-Encoding: 7bit",
      "Content-Type: text/x-shellscript",
      "Mime-Version: 1.0",
      "",
      body,
    ].join("\r\n"),
  );
  const header = ['Content-Type: multipart/mixed; boundary="MIMEBOUNDARY"', "MIME-Version: 1.0", ""];
  return [...header, ...bodies, "--MIMEBOUNDARY--", ""].join("\r\n");
}

/** User data with the shape and the effects of kOps's, for the worker as it is configured now. */
export function userData(
  lab: Pick<Lab, "sandbox">,
  worker: Pick<Worker, "conf">,
  options: UserDataOptions = {},
): string {
  const main = script(lab, worker, options);
  return options.parts ? multipart({ "nodeup.sh": main, ...options.parts }) : main;
}
