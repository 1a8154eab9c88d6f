#!/bin/bash
# Stands in for kOps's nodeup. It installs its unit as that does, and otherwise only records that it ran.
set -eu
flags=()
for flag; do [[ $flag == --install-systemd-unit ]] || flags+=("$flag"); done
if ((${#flags[@]} == $#)); then
  echo "$*" >>/var/log/kops-nodeup.ran
  exit
fi

mkdir -p /etc/sysconfig
echo "AWS_REGION=$AWS_REGION" >/etc/sysconfig/kops-configuration
cat >/usr/lib/systemd/system/kops-configuration.service <<UNIT
[Unit]
Description=The lab's stand-in for kOps's nodeup

[Service]
EnvironmentFile=/etc/sysconfig/kops-configuration
EnvironmentFile=/etc/environment
ExecStart=$(readlink -f "$0") ${flags[*]}
Type=oneshot

[Install]
WantedBy=multi-user.target
UNIT
systemctl daemon-reload
systemctl restart kops-configuration.service --no-block
systemctl enable kops-configuration.service
