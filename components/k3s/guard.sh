#!/bin/sh
# Keeps systemd from starting k3s where that would damage the cluster.
db=/var/lib/rancher/k3s/server/db/etcd

if [ -e "$db/tombstone" ]; then
  echo "this server was removed from etcd, and must not rejoin; replace its VM" >&2
  exit 1
fi
if [ -e /var/lib/coldstart/joined ] && [ ! -d "$db/member/wal" ] && grep -qs '^cluster-init:' /etc/rancher/k3s/config.yaml.d/join.yaml; then
  echo "this server founded the cluster and has lost its data; starting would found a second one" >&2
  exit 1
fi
