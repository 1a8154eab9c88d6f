#!/usr/bin/env bash
# Turns a stock instance into an image. Run it as root, in a folder that also holds the executables, systemd/, and
# optionally the nodeupconfig.yaml and user-data to bake.
# `images/provision.sh upgrade`, in an unpacked release, instead upgrades what a running node has of nodeboot.
set -euo pipefail
cd "$(dirname "$0")"
units=/usr/lib/systemd/system
nodeup_drop_ins=/etc/systemd/system/kops-configuration.service.d
images=("${@:2}")

fail() {
  echo "provision.sh: $1" >&2
  exit 2
}

# The embedded Node needs the C++ runtime, and from Node 25 libatomic, which a minimal image lacks.
install_libraries() {
  local library debs=() rpms=()
  for library in $(ldd "$1" 2>/dev/null | sed -n 's/^\s*\(\S*\) => not found/\1/p'); do
    case $library in
      libatomic.so.1) debs+=(libatomic1) rpms+=(libatomic) ;;
      libstdc++.so.6) debs+=(libstdc++6) rpms+=(libstdc++) ;;
      libgcc_s.so.1) debs+=(libgcc-s1) rpms+=(libgcc) ;;
      *) fail "$1 needs $library; build it with an official Node binary" ;;
    esac
  done
  ((${#debs[@]} > 0)) || return 0
  if command -v apt-get >/dev/null; then
    apt-get update || true
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${debs[@]}"
  else
    dnf install -y "${rpms[@]}"
  fi
}

# It is tried before it takes the place of one that works.
install_program() {
  local name=${1##*/}
  local staged=/usr/local/bin/.$name.new
  install -D -m 755 "$1" "$staged"
  install_libraries "$staged"
  if ! "$staged" --version; then
    rm "$staged"
    fail "$name does not run on $(uname -m); build it with a self-contained Node for this architecture"
  fi
  sync "$staged"
  mv "$staged" "/usr/local/bin/$name"
}

# All but kops-configuration.service itself, which on a node is kOps's file, and says what to run in a hand-over.
install_nodeup_units() {
  install -m 644 -t "$units" systemd/nodeup-{launcher,read-ahead}.service
  install -D -m 644 -t "$nodeup_drop_ins" systemd/kops-configuration.service.d/nodeboot.conf
  install -D -m 644 systemd/needrestart.conf /etc/needrestart/conf.d/nodeboot.conf
  # Were nodeup's own unit enabled, user data would have to wait for the join.
  systemctl enable nodeup-{launcher,read-ahead}.service
}

install_protokube_units() {
  install -m 644 -t "$units" systemd/protokube-dns.service systemd/protokube-dns-settings.{path,service}
  systemctl enable protokube-dns.service
}

# With these, protokube runs only on a control plane.
install_role_units() {
  install -D -m 644 -t "$units/protokube-dns.service.d" systemd/protokube-dns.service.d/any-role.conf
  install -m 644 -t "$units" systemd/protokube-dns-role.path
  systemctl enable protokube-dns-role.path
}

provision_protokube() {
  install_program protokube
  install_protokube_units
}

provision_nodeup() {
  install_program nodeup
  install -m 644 -t "$units" systemd/kops-configuration.service
  install_nodeup_units

  if [[ -e nodeupconfig.yaml ]]; then
    local flags=("${images[@]/#/--image=}")
    if [[ -e user-data ]]; then flags+=(--user-data=user-data); fi
    /usr/local/bin/nodeup bake nodeupconfig.yaml --retries=0 --task-timeout="${BAKE_TIMEOUT:-10m}" "${flags[@]}"
  fi
  provision_read_ahead
}

# Lists the programs in the order in which a boot starts them, in pieces that dd can read side by side.
provision_read_ahead() {
  local name path skip piece_mib=8
  mkdir -p /var/lib/nodeup
  for name in nodeup containerd kubelet containerd-shim-runc-v2 runc; do
    path=$(PATH=/usr/local/bin:/usr/sbin:/usr/bin command -v $name) || continue
    for skip in $(seq 0 $piece_mib $(($(stat --dereference --format=%s "$path") >> 20))); do
      echo "if=$path skip=$skip count=$piece_mib"
    done
  done >/var/lib/nodeup/read-ahead.v1
}

upgrade() {
  local restarts=()
  if [[ -e $nodeup_drop_ins/nodeboot.conf ]]; then
    install_program dist/nodeup
    install_nodeup_units
    restarts+=(kops-configuration.service)
  elif [[ -e /etc/systemd/system/nodeup-watch.service ]]; then
    install_program dist/nodeup
    /usr/local/bin/nodeup watch --install-systemd-unit
  elif [[ ! -e $units/protokube-dns.service ]]; then
    fail "this node has neither an image of nodeboot's nor nodeup-watch.service, so nothing was changed"
  fi
  if [[ -e $units/protokube-dns.service ]]; then
    install_program dist/protokube
    install_protokube_units
    if [[ -e $units/protokube-dns.service.d/any-role.conf ]]; then install_role_units; fi
    restarts+=(protokube-dns.service)
  fi
  systemctl daemon-reload
  # nodeup's restart lasts as long as its run, which may be waiting for something.
  for unit in "${restarts[@]}"; do systemctl restart --no-block "$unit"; done
  echo "provision.sh: upgraded; see how it goes with \`nodeup status\` or \`protokube status\`"
}

# Each instance must get its own machine id and host keys, and run its own user data.
forget_this_instance() {
  if command -v cloud-init >/dev/null; then cloud-init clean --logs; fi
  # dnf logs each URL that it fetches, with any password in it.
  rm -f /var/log/dnf*.log*
  : >/etc/machine-id
  [[ -L /var/lib/dbus/machine-id ]] || rm -f /var/lib/dbus/machine-id
  rm -f /var/lib/systemd/random-seed /etc/ssh/ssh_host_*
  # With these stamps, an instance catches up on every timer that was due since the bake, unattended-upgrades included.
  # A timer that fired before the shutdown would write its stamp again.
  if [[ -d /run/systemd/system ]]; then systemctl stop '*.timer'; fi
  rm -f /var/lib/systemd/timers/stamp-*
}

if [[ ${1:-} == upgrade ]]; then
  cd ..
  upgrade
  exit
fi
[[ ! -e user-data || -e nodeupconfig.yaml ]] || fail "user-data is baked only beside a nodeupconfig.yaml"
[[ ${#images[@]} == 0 || -e nodeupconfig.yaml ]] || fail "container images are baked only beside a nodeupconfig.yaml"
# Its first run may still be installing packages. It exits 2 after mere warnings.
if [[ -e /run/cloud-init/status.json ]]; then cloud-init status --wait >/dev/null || true; fi
case ${1:-any} in
  any)
    provision_protokube
    install_role_units
    provision_nodeup
    ;;
  worker) provision_nodeup ;;
  control-plane)
    [[ ! -e nodeupconfig.yaml ]] || fail "a control-plane image keeps kOps's nodeup, so it cannot bake a nodeupconfig.yaml"
    provision_protokube
    ;;
  *) fail "usage: provision.sh [any|worker|control-plane] [IMAGE...], or provision.sh upgrade" ;;
esac
forget_this_instance
