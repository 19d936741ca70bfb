# shellcheck shell=bash
# Saves etcd before a change reaches any server.
set -euo pipefail
: "${NAME:?}" "${JOIN_TIMEOUT:?}"

[[ -d /var/lib/rancher/k3s/server/db/etcd/member/wal ]] || exit 0
if ! within 15 kc get --raw /readyz >/dev/null 2>&1; then
  say "no snapshot: k3s is not serving here. Going on, since this change may be the repair"
  exit 0
fi
# Local, so that a wrong S3 setting can still be corrected.
log=$(timeout "$JOIN_TIMEOUT" k3s etcd-snapshot save --name "$NAME" --etcd-s3=false 2>&1) || true
# k3s exits 0 even when the save fails. It names only a snapshot that it wrote.
saved=$(sed -nE 's/.*Snapshot ([^ ]+) saved\..*/\1/p' <<<"$log" | tail -n 1)
[[ -n $saved && -s /var/lib/rancher/k3s/server/db/snapshots/$saved ]] ||
  fail "cannot take an etcd snapshot on $(uname -n), so no server was touched. Check the free space there, and look for \"etcd snapshot\" in journalctl -u k3s. $(grep -v 'Unknown flag' <<<"$log" | tail -n 3)"
say "saved the etcd snapshot $saved"
