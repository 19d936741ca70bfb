# shellcheck shell=bash
# Saves etcd before a change reaches any server.
set -euo pipefail
: "${NAME:?}" "${JOIN_TIMEOUT:?}"

[[ -d /var/lib/rancher/k3s/server/db/etcd/member/wal ]] || exit 0
if ! kc get --raw /readyz >/dev/null 2>&1; then
  say "no snapshot: k3s is not serving here. Going on, since this change may be the repair"
  exit 0
fi
# Local, so that a wrong S3 setting can still be corrected.
timeout "$JOIN_TIMEOUT" k3s etcd-snapshot save --name "$NAME" --etcd-s3=false >&2 ||
  fail "cannot take an etcd snapshot, so no server was touched; check the free space on this server"
