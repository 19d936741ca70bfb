#!/bin/bash
# Shim: first boot ends a moment after sshd starts.
set -euo pipefail

[ "$*" = 'status --wait' ] || { echo "cloud-init: the lab knows only 'status --wait'" >&2; exit 1; }
until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done
echo "status: done"
