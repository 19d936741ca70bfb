# shellcheck shell=bash
# Puts kube-vip's manifest where k3s applies it. Prints a word that is new on every run.
set -euo pipefail
: "${MANIFEST:?}" "${ADDRESS:?}" "${DETECT:?}"

interface=$(ip -4 -o address show | awk -v address="$ADDRESS/" 'index($4, address) == 1 { print $2 }')
[[ -n $interface ]] || fail "no interface has $ADDRESS"
# Left empty, kube-vip takes each server's default-route interface. That keeps
# the servers' copies equal even where images name their cards differently.
[[ "$(ip -4 route show default) " != *" dev $interface "* ]] || interface=

put 600 /var/lib/rancher/k3s/server/manifests/kube-vip.yaml "${MANIFEST//"$DETECT"/$interface}"
openssl rand -hex 6
