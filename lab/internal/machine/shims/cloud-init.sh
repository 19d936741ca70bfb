#!/bin/bash
# Shim: first boot ends a moment after sshd starts.
set -euo pipefail

[ "${1:-}" = status ] || { echo "cloud-init: the lab knows only 'status'" >&2; exit 2; }
until [ -e /run/cloud-init/result.json ]; do
  [[ " $* " == *" --wait "* ]] || { echo "status: running"; exit 0; }
  sleep 0.2
done
echo "status: done"
