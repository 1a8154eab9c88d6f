import { gzipSync } from "node:zlib";

const NODEUP_URL = "https://files.test/binaries/kops/1.36.2/linux/amd64/nodeup";

/** A script with the outline of kOps's, for programs that only read it. */
export function userDataScript(
  bootConfig: string,
  { compressed = false, header = "", nodeup = `${"a".repeat(64)}@${NODEUP_URL}` } = {},
) {
  const [hash, url] = nodeup.split("@");
  const write = compressed
    ? `echo "${gzipSync(bootConfig).toString("base64")}" | base64 -d | gzip -d > conf/kube_env.yaml`
    : `cat > conf/kube_env.yaml << '__EOF_KUBE_ENV'\n${bootConfig}__EOF_KUBE_ENV`;
  const sources = ["AMD64", "ARM64"].flatMap((arch) => [`NODEUP_URL_${arch}=${url}`, `NODEUP_HASH_${arch}=${hash}`]);
  const functions = [
    "function ensure-install-dir() {\n  cd /opt/kops\n}",
    "download-release() {\n  ./bin/nodeup --install-systemd-unit\n}",
  ];
  return [
    "#!/bin/bash",
    "set -o errexit",
    ...sources,
    "export AWS_REGION=us-west-2",
    header,
    ...functions,
    "ensure-install-dir",
    write,
    "download-release",
    "",
  ].join("\n");
}

export function multipart(...parts: string[]) {
  const head = (i) =>
    `--B\r\nContent-Disposition: attachment; filename="${i}.sh"\r\nContent-Type: text/x-shellscript\r\n\r\n`;
  return `Content-Type: multipart/mixed; boundary="B"\r\nMIME-Version: 1.0\r\n\r\n${parts.map((part, i) => `${head(i)}${part}\r\n`).join("")}--B--\r\n`;
}
