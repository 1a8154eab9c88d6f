/** Each rests on those before it: the pods need kubelet, and kops-controller needs the API server. */
export const STORE_LINKS = [
  "store",
  "plan",
  "assets",
  "mounts",
  "files",
  "certificates",
  "containerd",
  "hooks",
  "kubelet",
  "etcd",
  "API server",
  "kops-controller",
  "record",
];
