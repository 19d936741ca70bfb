# shellcheck shell=bash
# Makes this server the only member of an etcd that holds the snapshot. Its rollout then starts it.
set -euo pipefail
: "${SNAPSHOT:?}" "${VERSION:?}" "${CONFIG:?}" "${JOIN_TIMEOUT:?}"

own=/var/lib/coldstart
put 600 /etc/rancher/k3s/config.yaml "$CONFIG"
put 600 /etc/rancher/k3s/config.yaml.d/join.yaml 'cluster-init: true'
# From here on, the unit's guard keeps this server from starting without data.
touch "$own/joined" "$own/restart"

# The log stays on the server, because it may quote the configuration. k3s reports
# success in words: its exit status has differed between releases.
log=$own/restore.log
(umask 077 && : >"$log")
timeout "$JOIN_TIMEOUT" "$own/downloads/k3s-$VERSION" server --cluster-reset --cluster-reset-restore-path="$SNAPSHOT" --etcd-s3=false >"$log" 2>&1 || true
grep -q 'membership has been reset' "$log" ||
  fail "k3s did not load the snapshot within ${JOIN_TIMEOUT}s; read $log on $(uname -n). Every server's earlier data is in /var/lib/rancher/k3s/server/db/etcd-before-*"
rm "$SNAPSHOT"
