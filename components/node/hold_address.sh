#!/bin/sh
# Keeps a second address on the interface that has the node's own. A restart of
# systemd-networkd removes the addresses that it did not add, so this goes on looking.
set -eu
read -r own address filter </etc/coldstart/egress-address
lan() { ip -4 -o address show to "$own/32" | awk '{ print $2; exit }'; }

if [ "${1:-}" = once ]; then
  # After a boot, Cilium forwards from its tunnel some seconds before it translates addresses on this interface.
  # Until then this filter drops what would leave with a pod's address. Cilium's own program then goes before it.
  tc qdisc replace dev "$(lan)" clsact
  tc filter replace dev "$(lan)" egress priority 65000 handle 1 protocol ip bpf direct-action bytecode "$filter"
fi

while :; do
  # As a /32, it is never chosen as the source of the node's own traffic.
  [ -n "$(ip -4 -o address show to "$address/32")" ] || ip address add "$address/32" dev "$(lan)"
  [ "${1:-}" != once ] || exit 0
  sleep 5
done
