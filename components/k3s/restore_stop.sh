# shellcheck shell=bash
# Stops k3s, and sets a server's etcd data aside. Pods keep running.
set -euo pipefail
: "${RESTORE:?}"

for service in k3s k3s-agent; do
  [[ -f /etc/systemd/system/$service.service ]] || continue
  # Started by a reboot with no data, a server would make a cluster of its own. The file has its turn enable it again.
  touch /var/lib/coldstart/restart
  systemctl disable --quiet "$service"
  timeout 120 systemctl stop "$service" || fail "$service did not stop on $(uname -n) within 120s"
done

db=/var/lib/rancher/k3s/server/db
[[ ! -d $db/etcd ]] || mv "$db/etcd" "$db/etcd-before-$RESTORE"
rm -f /etc/rancher/k3s/config.yaml.d/join.yaml
