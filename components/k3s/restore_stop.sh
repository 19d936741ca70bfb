# shellcheck shell=bash
# Stops k3s, sets a server's etcd data aside, and reboots the node. Containers outlive k3s, and a
# restore turns resource versions back, so a surviving controller would watch from the future and miss changes.
# It prints the inventory, and follows reboot.sh and inventory.sh.
set -euo pipefail
: "${RESTORE:?}" "${JOINS:?}"

inventory
installed=false
for service in k3s k3s-agent; do
  [[ -f /etc/systemd/system/$service.service ]] || continue
  installed=true
  # Started with no data, a server would make a cluster of its own. The file has the rollout enable it again.
  touch /var/lib/coldstart/restart
  systemctl disable --quiet "$service"
  timeout 120 systemctl stop "$service" || fail "$service did not stop on $(uname -n) within 120s"
done

# k3s does not join with keys or authorities that were rotated after the snapshot. Without them, it takes the snapshot's.
folders=(db/etcd)
! $JOINS || folders+=(cred tls)
server=/var/lib/rancher/k3s/server
for folder in "${folders[@]}"; do
  [[ ! -d $server/$folder ]] || mv "$server/$folder" "$server/$folder-before-$RESTORE"
done
rm -f /etc/rancher/k3s/config.yaml.d/join.yaml
$installed || exit 0

# Unlike killing the containers, a reboot also clears their mounts and iSCSI sessions.
reboot_afterwards
