#!/bin/sh
# Keeps a second address on the interface that has the node's own. A restart of
# systemd-networkd removes the addresses that it did not add, so this goes on looking.
set -eu
read -r own address </etc/coldstart/egress-address

while :; do
  if [ -z "$(ip -4 -o address show to "$address/32")" ]; then
    # As a /32, it is never chosen as the source of the node's own traffic.
    ip address add "$address/32" dev "$(ip -4 -o address show to "$own/32" | awk '{ print $2; exit }')"
  fi
  [ "${1:-}" != once ] || exit 0
  sleep 5
done
