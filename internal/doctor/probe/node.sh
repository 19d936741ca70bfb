# shellcheck shell=bash
# Prints what a node knows of itself and of etcd, as JSON. It changes nothing,
# prints no key, and leaves empty whatever it cannot read.
set -euo pipefail
: "${ROLE:?}" "${ROOT?}"
shopt -s nullglob

data=$ROOT/var/lib/rancher/k3s
tls=$data/server/tls

# Port 2379 speaks only gRPC, so this asks etcd's loopback HTTP listener, or else k3s itself.
member_list() {
  curl -fsS --max-time 3 --cacert "$tls/etcd/server-ca.crt" --cert "$tls/etcd/client.crt" --key "$tls/etcd/client.key" \
    -d '{}' https://127.0.0.1:2382/v3/cluster/member/list ||
    curl -fsS --max-time 3 --cacert "$tls/server-ca.crt" https://127.0.0.1:6443/db/info
}

# All at once, so that dead members do not add up. An unhealthy one answers 503, with a reason, but so do all
# during an election. So curl asks again for two rounds of up to 4 s, and each member's last answer counts.
member_health() {
  local address
  for address in $(jq -r '.[].address' <<<"$members"); do
    curl -sS --max-time 5 --retry 8 --retry-delay 1 --retry-max-time 8 "http://$address:2381/health" |
      jq -c --arg address "$address" '{($address): {healthy: (.health == "true"), reason: (.reason // "")}}' &
  done
  wait
}

certificates() {
  local file
  for file in "$tls"/*.crt "$tls"/etcd/*.crt "$data"/agent/*.crt; do
    jq -Rs --arg name "${file#"$data"/}" '{($name): .}' "$file"
  done
}

# The environment of the running process, which is what it dials whatever any manifest says now.
cilium_host() {
  local comm
  comm=$(grep -lsx cilium-agent /dev/null "$ROOT"/proc/[0-9]*/comm | head -n 1) || true
  [[ -z $comm ]] || tr '\0' '\n' <"${comm%/comm}/environ" | sed -n 's/^KUBERNETES_SERVICE_HOST=//p' | tail -n 1
}

unit=k3s-agent members='[]' health='' served=''
if [[ $ROLE == server ]]; then
  unit=k3s
  members=$(member_list 2>/dev/null | jq -ce '[.members[] | {
    name: (.name // ""), address: (.peerURLs[0] | capture("//(?<host>[^:]+)").host), learner: (.isLearner == true)}]') || members='[]'
  health=$(member_health 2>/dev/null) || true
  served=$(timeout 3 openssl s_client -connect 127.0.0.1:6443 2>/dev/null </dev/null | sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p') || true
fi

service=$(systemctl is-active "$unit") || true
restarts=0 failures=''
if [[ $service == activating || $service == failed ]]; then
  restarts=$(systemctl show --property NRestarts --value "$unit") || true
  failures=$(k3s_failures "$unit")
fi

# On standard input, because the certificates together can pass the limit of one argument.
certificates | jq -s --argjson members "$members" --argjson health "$(jq -s add <<<"$health")" --arg served "$served" \
  --arg service "$service" --argjson restarts "${restarts:-0}" --arg failures "$failures" --arg cilium "$(cilium_host)" \
  --arg addresses "$(ip -4 -o address | sed -n 's|.* inet \([0-9.]*\).*|\1|p')" \
  '{$service, $restarts, $failures, $members, $health, $served, $cilium, addresses: ($addresses | split("\n")), certificates: add}'
