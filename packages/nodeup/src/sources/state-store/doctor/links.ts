/** Each rests on those before it: the pods need kubelet, and kops-controller needs the API server. */
export const STORE_LINKS = [
  "store",
  "plan",
  "assets",
  "certificates",
  "kubelet",
  "etcd",
  "API server",
  "kops-controller",
  "record",
];
