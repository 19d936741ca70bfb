# shellcheck shell=bash
# Takes a snapshot, which k3s also uploads when S3 is configured, and prints its name.
set -euo pipefail
: "${NAME:?}" "${FOLDER:?}" "${TIMEOUT:?}"

kc get --raw /readyz >/dev/null 2>&1 || fail "k3s is not serving"
log=$(timeout "$TIMEOUT" k3s etcd-snapshot save --name "$NAME" 2>&1) || fail "k3s took no snapshot: $(tail -n 3 <<<"$log")"
find "$FOLDER" -maxdepth 1 -name "$NAME-*" -printf '%T@ %f\n' | sort -n | tail -n 1 | cut -d' ' -f2
