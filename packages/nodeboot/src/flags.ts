import { type Flag, flag, type FlagValues } from "@nodeboot/daemon";
import { type BaseName, BASES } from "./images/bases.ts";

const anyDuration = flag.duration("1s", "");
const wait: Flag<number | undefined> = {
  help: "check again until every instance is Ready, for at most this long",
  placeholder: "DURATION",
  initial: undefined,
  parse: (text) => anyDuration.parse(text, 0),
};

const distribution: Flag<BaseName | undefined> = {
  help: "the distribution of images whose name does not say",
  placeholder: "NAME",
  initial: undefined,
  parse: (text) => flag.choice(Object.keys(BASES) as BaseName[], "al2023", "").parse(text, "al2023"),
};

export const FLAGS = {
  cluster: flag.text("NAME", "the cluster's name, as in its instances' tags"),
  region: flag.text("REGION", "the cluster's region (default: the AWS CLI's)"),
  profile: flag.text("NAME", "the AWS profile (default: the AWS CLI's)"),
  kubeconfig: flag.text("FILE", "the kubeconfig (default: kubectl's)"),
  context: flag.text("NAME", "the kubeconfig's context (default: its current one)"),
  "boot-timeout": flag.duration("10m", "how long an instance may take to become Ready"),
  "max-consoles": flag.integer(1000, "the most serial consoles to read; each 20 take a second"),
  wait,
  output: flag.choice(["text", "json"], "text", "the form of the report"),
  "metrics-file": flag.text("FILE", "write Prometheus metrics there, for node_exporter's textfile collector"),
  out: flag.text("DIR", "where each image's Packer variables and inputs go (default: nodeboot-images)"),
  distribution,
};

export type Settings = FlagValues<typeof FLAGS>;
