#!/bin/sh
# Keeps systemd from starting k3s where that would damage the cluster.
db=/var/lib/rancher/k3s/server/db/etcd

if [ -e "$db/tombstone" ]; then
  echo "$(uname -n) was removed from etcd, and must not rejoin; raise its generation to replace its VM" >&2
  exit 1
fi
if [ -e /var/lib/coldstart/joined ] && [ ! -d "$db/member/wal" ] && grep -qs '^cluster-init:' /etc/rancher/k3s/config.yaml.d/join.yaml; then
  echo "$(uname -n) founded the cluster and has lost its data; starting would found a second one. Raise its generation, or restore a snapshot" >&2
  exit 1
fi
