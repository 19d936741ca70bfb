# shellcheck shell=bash
# Stops k3s, sets a server's etcd data aside, and reboots the node. Containers outlive k3s, and a
# restore turns resource versions back, so a surviving controller would watch from the future and miss changes.
set -euo pipefail
: "${RESTORE:?}"

installed=false
for service in k3s k3s-agent; do
  [[ -f /etc/systemd/system/$service.service ]] || continue
  installed=true
  # Started with no data, a server would make a cluster of its own. The file has the rollout enable it again.
  touch /var/lib/coldstart/restart
  systemctl disable --quiet "$service"
  timeout 120 systemctl stop "$service" || fail "$service did not stop on $(uname -n) within 120s"
done

db=/var/lib/rancher/k3s/server/db
[[ ! -d $db/etcd ]] || mv "$db/etcd" "$db/etcd-before-$RESTORE"
rm -f /etc/rancher/k3s/config.yaml.d/join.yaml
$installed || exit 0

# Unlike killing the containers, a reboot also clears their mounts and iSCSI sessions.
# It waits for this script to end, so that the result still reaches Pulumi.
touch /run/coldstart-reboot-pending
systemd-run --quiet --collect sh -c "tail --pid=$$ -f /dev/null; sleep 2; systemctl reboot"
# With no listener, the next step can connect only after the boot. The SSH connection in use stays open.
for unit in ssh.socket ssh.service; do
  ! systemctl is-active --quiet "$unit" || systemctl stop "$unit"
done
