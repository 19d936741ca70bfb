# shellcheck shell=bash
# Installs the service that holds ADDRESS, or removes it if ADDRESS is empty. An earlier address is taken away.
set -euo pipefail
: "${NAME:?}" "${OWN:?}" "${ADDRESS?}" "${FILTER:?}" "${HOLDER:?}" "${UNIT:?}"

service=egress-address.service
record=/etc/coldstart/egress-address
holder=/usr/local/libexec/hold-address

# Prints the interface and the prefix of an address, if the node has it.
locate() { ip -4 -o address show to "$1/32" | awk '{ print $2, $4 }'; }

release() {
  local interface prefix
  [[ ! -f /etc/systemd/system/$service ]] || timeout 60 systemctl disable --quiet --now "$service"
  while read -r interface prefix; do
    [[ -n $interface ]] || continue
    ip address del "$prefix" dev "$interface"
    # Cilium may have removed the filter already.
    tc filter del dev "$interface" egress priority 65000 2>/dev/null || true
  done <<<"$(locate "$1")"
  rm -f "/etc/systemd/system/$service" "$holder" "$record"
  systemctl daemon-reload
}

held=
[[ ! -f $record ]] || read -r _ held _ <"$record"
[[ -z $held || $held == "$ADDRESS" ]] || release "$held"
[[ -n $ADDRESS ]] || exit 0

put 644 "$record" "$OWN $ADDRESS $FILTER"
put 755 "$holder" "$HOLDER"
put 644 "/etc/systemd/system/$service" "$UNIT"
systemctl daemon-reload
systemctl enable --quiet "$service"
if ! timeout 60 systemctl restart "$service" || [[ -z $(locate "$ADDRESS") ]]; then
  fail "$NAME did not take the address $ADDRESS. See journalctl -u $service there, then run pulumi up again"
fi
