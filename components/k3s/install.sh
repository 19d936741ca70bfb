# shellcheck shell=bash
# Installs the downloaded k3s and its configuration, and restarts it only if either changed.
set -euo pipefail
: "${NODE:?}" "${ROLE:?}" "${VERSION:?}" "${CONFIG:?}" "${REGISTRIES:?}" "${REGISTRATION?}" "${UNIT:?}" "${GUARD:?}"
: "${PEERS?}" "${VIP_URL:?}" "${MAY_FOUND:?}" "${HAS_OPTIONS:?}" "${JOIN_TIMEOUT:?}"

own=/var/lib/coldstart
etc=/etc/rancher/k3s
service=k3s
[[ $ROLE == server ]] || service=k3s-agent
see_unit="See systemctl status $service there, then run pulumi up again"

answers() { curl -sk --max-time 3 -o /dev/null "$1/ping"; }

find_peer() {
  for peer in $PEERS $VIP_URL; do
    ! answers "$peer" || return 0
  done
  return 1
}

# Decides how a server with no data starts. Silence may be an outage, so it is never a reason to found.
found_or_join() {
  local peer
  if $MAY_FOUND; then
    ! find_peer || fail "$NODE was to found a new cluster, but a cluster already answers at $peer. Is this the right state backend and network.vip? No existing cluster is adopted"
    put 600 "$etc/config.yaml.d/join.yaml" 'cluster-init: true'
  else
    within "$JOIN_TIMEOUT" find_peer ||
      fail "$NODE has no data, and after ${JOIN_TIMEOUT}s it can reach none of: ${PEERS//$'\n'/ } $VIP_URL. The cluster exists, so it refuses to found a second one. Restore the network or the other servers, then run pulumi up again"
    say "$NODE joins $peer"
    put 600 "$etc/config.yaml.d/join.yaml" "server: $peer"
  fi
}

serving() {
  systemctl is-active --quiet "$service" && { [[ $ROLE == agent ]] || kc get --raw /readyz >/dev/null 2>&1; }
}

invocation() { systemctl show --property InvocationID --value "$service"; }

# The kubelet and the controllers start after the API, and one that refuses a flag ends all of k3s. A server
# that comes and goes like that would pass every check in turn, and the rollout would break the next one too.
steady() {
  local first
  serving || return 1
  $HAS_OPTIONS || return 0
  first=$(invocation) && sleep 15 && [[ $(invocation) == "$first" ]] && serving
}

# The journal may quote the configuration.
journal() {
  local text secret
  text=$(journalctl -u "$service" -n 15 --no-pager 2>&1 | cut -c1-2000)
  while read -r secret; do
    [[ -z $secret ]] || text=${text//"$secret"/[secret]}
  done < <(sed -nE 's/^ *[a-z0-9-]*(token|key|password): ["'\'']?([^"'\'']*).*/\2/p' <<<"$CONFIG"$'\n'"$REGISTRIES")
  printf '%s\n' "$text"
}

changed=false
[[ $ROLE == agent || -d /var/lib/rancher/k3s/server/db/etcd/member/wal ]] || found_or_join

# Present from the first write until the restart, so that a run cut short in between still restarts next time.
[[ ! -e $own/restart ]] || changed=true
touch "$own/restart"
[[ -e $own/joined || -z $REGISTRATION ]] || put 600 "$etc/config.yaml.d/registration.yaml" "$REGISTRATION"
put 600 "$etc/config.yaml" "$CONFIG"
put 600 "$etc/registries.yaml" "$REGISTRIES"
put 755 /usr/local/libexec/k3s-guard "$GUARD"
put 644 "/etc/systemd/system/$service.service" "$UNIT"
if ! cmp -s "$own/downloads/k3s-$VERSION" /usr/local/bin/k3s; then
  install -m 755 "$own/downloads/k3s-$VERSION" /usr/local/bin/k3s.new
  mv /usr/local/bin/k3s.new /usr/local/bin/k3s
  changed=true
fi

if $changed; then
  { systemctl daemon-reload && systemctl enable --quiet "$service"; } || fail "systemd on $NODE does not accept $service. $see_unit"
  timeout 120 systemctl stop "$service" || fail "$service did not stop on $NODE within 120s. $see_unit"
fi
rm "$own/restart"
# Without --no-block this would wait for ever on a server that cannot start.
systemctl start --no-block "$service" || fail "systemd on $NODE does not start $service. $see_unit"
within "$JOIN_TIMEOUT" steady || fail "k3s $VERSION is not serving on $NODE after ${JOIN_TIMEOUT}s, and no further node was touched. Its journal ends:
$(journal)"
touch "$own/joined"
