# shellcheck shell=bash
# Stops k3s for good on an existing machine that has left the cluster. A worker would otherwise join again at its next boot.
set -euo pipefail
: "${NAME:?}"

for service in k3s k3s-agent egress-address; do
  [[ ! -f /etc/systemd/system/$service.service ]] || timeout 120 systemctl disable --quiet --now "$service" ||
    fail "$NAME has left the cluster, but $service did not stop there. Stop and disable it yourself, then run pulumi up again"
done

# The VPN address belongs to another node by now.
[[ -f /etc/coldstart/egress-address ]] || exit 0
read -r _ held _ </etc/coldstart/egress-address
ip -4 -o address show to "$held/32" | while read -r _ interface _ prefix _; do ip address del "$prefix" dev "$interface"; done
