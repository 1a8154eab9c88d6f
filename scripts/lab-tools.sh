#!/usr/bin/env bash
# Installs the real programs that the lab runs, and builds its guest. It does nothing when they are there already.
#
#   $LAB_DIR/env       moto, Packer and Kubernetes, from conda-forge
#   $LAB_DIR/root      a Debian 13 root for systemd-nspawn and qemu, with an apt repository in /srv/debs
#   $LAB_DIR/bookworm  the same of Debian 12, for nspawn only, with dnf and the tools that make its packages
#   $LAB_DIR/unpacked  Debian 13's containerd, runc, CNI plugins and etcd, which the root does not have
#   $LAB_DIR/forky     Debian 14's containerd 2, and a registry
#   $LAB_DIR/debs      an apt repository of what nodes also install up to kOps 1.34
#   $LAB_DIR/prometheus  promtool and node_exporter
#   $LAB_DIR/needrestart  needrestart and Perl, as a layer for the root
set -euo pipefail
lab=${LAB_DIR:-/var/cache/nodeboot-lab}

host_packages() {
  local names=(apt-utils busybox-static e2fsprogs iproute2 mmdebstrap openssh-client openssl qemu-system-x86 qemu-utils
    systemd-container)
  [[ $(dpkg-query -Wf '${db:Status-Abbrev}\n' "${names[@]}" 2>/dev/null | grep -c ^ii) == "${#names[@]}" ]] && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${names[@]}"
}

build_env() {
  rm -rf "$lab/env"
  # Packer 1.9.5 is the last that has the amazon plugin built in.
  micromamba create -qy -p "$lab/env" --override-channels -c conda-forge \
    moto=5.1 flask flask-cors packer=1.9.5 kubernetes-{server,node,client}=1.34
}

build_root() {
  make_root trixie "$lab/root" linux-image-cloud-amd64,initramfs-tools,zstd
  download_debs trixie "$lab/unpacked" containerd runc containernetworking-plugins etcd-server
  for deb in "$lab"/unpacked/*.deb; do dpkg-deb --extract "$deb" "$lab/unpacked"; done
  rm "$lab"/unpacked/*.deb
}

build_bookworm() {
  make_root bookworm "$lab/bookworm" dnf,rpm,createrepo-c
}

# Replaces a directory with a root of a suite that cloud-init can boot, and that has these further packages.
make_root() {
  local suite=$1 root=$2
  local installed=systemd-sysv,dbus,udev,kmod,iproute2,procps,openssh-server,cloud-init,curl,ca-certificates,sudo,$3
  local offered="e2fsprogs iptables logrotate unattended-upgrades chrony hello"
  rm -rf "$root"
  unshare --mount mmdebstrap --quiet --variant=apt --include="$installed" \
    --aptopt='Acquire::Check-Valid-Until "false"' \
    --customize-hook="mkdir -p \"\$1/srv/debs/partial\"" \
    --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get install -qq --download-only -o Dir::Cache::Archives=\"\$1/srv/debs\" $offered" \
    "$suite" "$root" "deb $(debian_mirror) $suite main"

  rm -rf "$root"/srv/debs/{partial,lock} "$root"/etc/apt/sources.list.d/*
  (cd "$root/srv/debs" && apt-ftparchive packages . >Packages)
  echo 'deb [trusted=yes] file:/srv/debs ./' >"$root/etc/apt/sources.list"

  # With any other datasource, cloud-init would look for a cloud's metadata service.
  printf '%s\n' 'datasource_list: [NoCloud]' 'network: {config: disabled}' 'apt: {preserve_sources_list: true}' \
    'locale: false' 'disable_root: false' 'ssh_deletekeys: false' 'ssh_genkeytypes: [ed25519]' >"$root/etc/cloud/cloud.cfg.d/99_lab.cfg"
  systemctl --quiet --root="$root" enable systemd-networkd
  systemctl --quiet --root="$root" mask apt-daily{,-upgrade}.timer e2scrub_reap.service
}

build_forky() {
  download_debs forky "$lab/forky" containerd docker-registry
  for deb in "$lab"/forky/*.deb; do dpkg-deb --extract "$deb" "$lab/forky"; done
  rm "$lab"/forky/*.deb
}

build_prometheus() {
  download_debs trixie "$lab/prometheus" promtool prometheus-node-exporter
  for deb in "$lab"/prometheus/*.deb; do dpkg-deb --extract "$deb" "$lab/prometheus"; done
  rm "$lab"/prometheus/*.deb
}

build_needrestart() {
  download_debs trixie "$lab/needrestart" needrestart perl-modules-5.40 libperl5.40 libintl-perl libmodule-find-perl \
    libproc-processtable-perl libsort-naturally-perl libterm-readkey-perl
  for deb in "$lab"/needrestart/*.deb; do dpkg-deb --extract "$deb" "$lab/needrestart"; done
  rm "$lab"/needrestart/*.deb
}

build_debs() {
  download_debs trixie "$lab/debs" bridge-utils conntrack libatomic1 libltdl7 pigz
  (cd "$lab/debs" && apt-ftparchive packages . >Packages)
}

# Replaces a directory with one that holds these packages of a suite, without their dependencies.
download_debs() {
  local suite=$1 target=$2 apt=$2/apt
  local options=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::Cache="$apt"
    -o Dir::State::Lists="$apt/lists" -o Dir::State::Status=/dev/null -o Acquire::Check-Valid-Until=false
    -o APT::Sandbox::User=root)
  rm -rf "$target"
  mkdir -p "$apt/lists/partial"
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  echo "deb [signed-by=$keyring] $(debian_mirror) $suite main" >"$apt/sources.list"
  apt-get "${options[@]}" update
  (cd "$target" && apt-get "${options[@]}" download "${@:3}")
  rm -rf "$apt"
}

debian_mirror() {
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# Builds a part unless this very recipe has built it before. Further arguments name functions that it calls.
build() {
  local stamp=$lab/$1.recipe
  [[ -d $lab/$1 && $(cat "$stamp" 2>/dev/null) == "$(declare -f "build_$1" "${@:2}")" ]] && return
  rm -f "$stamp"
  "build_$1"
  declare -f "build_$1" "${@:2}" >"$stamp"
}

mkdir -p "$lab"
exec 9>"$lab/lock"
flock 9
host_packages
build env &
build root make_root
build bookworm make_root
build forky
build debs
build prometheus
build needrestart
wait $!
