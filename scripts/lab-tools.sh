#!/usr/bin/env bash
# Installs the real programs that the lab runs. It does nothing when they are there already.
set -euo pipefail
lab=${LAB_DIR:-/var/cache/nodeboot-lab}
packages=(moto=5.1 flask flask-cors)

if [[ $(cat "$lab/env/packages" 2>/dev/null) != "${packages[*]}" ]]; then
  rm -rf "$lab/env"
  micromamba create -qy -p "$lab/env" --override-channels -c conda-forge "${packages[@]}"
  echo "${packages[*]}" >"$lab/env/packages"
fi
