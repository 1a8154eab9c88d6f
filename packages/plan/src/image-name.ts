import type { Distribution } from "./distribution.ts";

const UBUNTU = { xenial: "16.04", bionic: "18.04", focal: "20.04", jammy: "22.04", noble: "24.04" };
/** As their makers name images and SSM parameters. The capture is the version. */
const NAMES: readonly [id: string, RegExp][] = [
  ["ubuntu", /ubuntu\D{0,40}?(\d\d\.(?:04|10))(?!\d)/],
  ["debian", /debian(?:-|\/release\/)(\d\d?)(?![\d.])/],
  ["amzn", /\bal(2023)\b/],
  ["amzn", /\bamzn(2)\b/],
  ["rhel", /\brhel-(\d\d?)\./],
  ["rocky", /\brocky-(\d\d?)\b/],
  ["centos", /\bcentos\D{0,20}(\d\d?)\b/],
  ["almalinux", /\balmalinux\D{0,20}(\d\d?)\b/],
  ["sles", /\bsles\D{0,20}(\d\d)\b/],
  ["fedora", /\bfedora\D{0,30}(\d\d)\b/],
  ["bottlerocket", /\bbottlerocket.*-v(\d+)/],
  ["windows", /\bwindows_server-(\d{4})/],
  ["flatcar", /\bflatcar\D{0,20}(\d+)/],
];

/** Undefined for an id, or a name that does not say. */
export function distributionNamedBy(image: string): Distribution | undefined {
  const name = image.slice(0, 500).toLowerCase();
  const [named] = [
    ...Object.entries(UBUNTU).flatMap(([code, version]) =>
      name.includes(`ubuntu-${code}`) ? { id: "ubuntu", version } : [],
    ),
    ...NAMES.flatMap(([id, pattern]) => (pattern.exec(name)?.slice(1) ?? []).map((version) => ({ id, version }))),
  ];
  return named;
}
