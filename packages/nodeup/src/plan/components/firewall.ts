import type { Contribution } from "../builder.ts";
import { file, GENERATED, PACKAGES_TASK, unit, unitFile } from "../steps.ts";

const UNIT = "kubernetes-iptables-setup.service";
const SCRIPT_FILE = "/opt/kops/bin/iptables-setup";

const SCRIPT = `#!/bin/sh
# ${GENERATED}
# Security groups guard a node. A chain that drops by default would cut off its pods, so open it.
set -e
for chain in INPUT FORWARD; do
  iptables -w -S "$chain" | grep -qx -- "-P $chain DROP" || continue
  for protocol in tcp udp icmp; do
    iptables -w -C "$chain" -p "$protocol" -j ACCEPT 2>/dev/null ||
      iptables -w -A "$chain" -p "$protocol" -j ACCEPT
  done
done
`;

export function firewall(): Contribution {
  const inputs = [
    file(SCRIPT_FILE, SCRIPT, { mode: 0o755 }),
    unitFile(UNIT, {
      Unit: { Description: "Let cluster traffic through the host firewall", Before: "network.target" },
      Service: { Type: "oneshot", RemainAfterExit: "yes", ExecStart: { command: [SCRIPT_FILE] } },
      Install: { WantedBy: "basic.target" },
    }),
  ];
  const service = unit(UNIT, { inputs, after: [PACKAGES_TASK] });
  return { tasks: [...inputs, service], beforeKubelet: [service.id] };
}
