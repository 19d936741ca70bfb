# shellcheck shell=bash
# Prints who is in etcd and in Kubernetes, "down" if k3s is installed and not serving, or else nothing. It changes nothing.
set -euo pipefail

ask() { k3s kubectl --request-timeout=5s "$@" 2>/dev/null; }

if ! ask get --raw /readyz >/dev/null; then
  [[ ! -f /etc/systemd/system/k3s.service ]] || echo down
  exit 0
fi
members=$(curl -fsS --max-time 5 --cacert /var/lib/rancher/k3s/server/tls/server-ca.crt https://127.0.0.1:6443/db/info) || exit 0
nodes=$(ask get nodes -o json) || exit 0
printf '%s\n%s\n' "$members" "$nodes" | jq -cs '{
  etcd: [.[0].members[].peerURLs[0] | capture("//(?<host>[^:]+)").host],
  ready: (.[1].items | map({key: .metadata.name, value: any(.status.conditions[]?; .type == "Ready" and .status == "True")}) | from_entries)}'
