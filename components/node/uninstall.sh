#!/bin/bash
# Takes k3s and the cluster's secrets off a machine that is no longer a node.
set -euo pipefail

if [[ ${1:-} != --yes || $EUID != 0 ]]; then
  echo "This deletes k3s, its etcd data and snapshots, and the cluster's secrets from $(uname -n). The data of volumes, under /var/mnt, stays."
  echo "Once the node has been removed or its stack destroyed, run: sudo coldstart-uninstall --yes"
  exit 2
fi

for service in k3s k3s-agent egress-address; do
  [[ ! -f /etc/systemd/system/$service.service ]] || systemctl disable --quiet --now "$service"
done
# Containers outlive k3s, and deleting their folders would reach into the volumes that they have mounted.
if grep -qE ' /(run/k3s|var/lib/kubelet)/' /proc/mounts; then
  echo "k3s is stopped, but its containers still run. Reboot this machine, then run this again." >&2
  exit 1
fi

rm -rf --one-file-system /etc/rancher/{k3s,node} /var/lib/rancher/k3s /var/lib/kubelet /var/lib/coldstart{,-inbox} /etc/coldstart
rm -f /usr/local/bin/k3s /usr/local/libexec/{k3s-guard,hold-address} /etc/systemd/system/{k3s,k3s-agent,egress-address}.service \
  /etc/{modules-load.d,multipath/conf.d}/coldstart.conf /etc/sysctl.d/90-coldstart.conf /etc/cni/net.d/05-cilium.conflist
systemctl daemon-reload
rm -f /usr/local/sbin/coldstart-uninstall
echo "k3s is gone. Left are the data under /var/mnt, the packages that were installed, and the stack's login with its keys and sudo rule."
