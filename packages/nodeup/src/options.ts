import { dnsServerFlag, flag, type FlagValues } from "@nodeboot/daemon";

export const FLAGS = {
  conf: flag.text("FILE", "the boot config (default /opt/kops/conf/kube_env.yaml)"),
  cache: flag.text("DIR", "where downloads are kept (default /var/cache/nodeup)"),
  retries: flag.integer(-1, "whole runs to try after the first; -1 is for ever"),
  "task-timeout": flag.duration("10m", "the deadline of each task"),
  dryrun: flag.switch("show what would change, and change nothing"),
  target: flag.choice(["direct", "dryrun"], "direct", "dryrun is the same as --dryrun"),
  output: flag.choice(["text", "json"], "text", "the form of results"),
  root: flag.text("DIR", "treat DIR as /: only files change, and only inside it"),
  arch: flag.choice(["amd64", "arm64"], process.arch === "arm64" ? "arm64" : "amd64", "the architecture of the assets"),
  "dns-server": dnsServerFlag,
  daemon: flag.switch("stay after the join, as an agent"),
  // How the agent starts its own passes.
  "agent-order": flag.text("JSON", ""),
};

export type Options = FlagValues<typeof FLAGS>;

export const DEFAULT_CONF = "/opt/kops/conf/kube_env.yaml";
