# shellcheck shell=bash
# Installs the downloaded k3s and its configuration, and restarts it only if either changed or to renew its certificates.
# It follows cluster.sh and journal.sh.
set -euo pipefail
: "${NODE:?}" "${ROLE:?}" "${VERSION:?}" "${CONFIG:?}" "${REGISTRIES:?}" "${REGISTRATION?}" "${UNIT:?}" "${GUARD:?}"
: "${PEERS?}" "${VIP_URL:?}" "${MAY_FOUND:?}" "${HAS_OPTIONS:?}" "${RENEW:?}" "${JOIN_TIMEOUT:?}"

own=/var/lib/coldstart
etc=/etc/rancher/k3s
db=/var/lib/rancher/k3s/server/db
service=k3s
[[ $ROLE == server ]] || service=k3s-agent
see_unit="See systemctl status $service there, then run pulumi up again"

# An address on this segment that has let two ARP requests pass has no machine. Any other gets more time, since it may be busy.
answers() {
  local host=${1#*//} ping=(curl -sk -o /dev/null)
  "${ping[@]}" --max-time 1.2 "$1/ping" ||
    { [[ $(ip neighbour show to "${host%:*}" 2>/dev/null) != *INCOMPLETE* ]] && "${ping[@]}" --max-time 3 "$1/ping"; }
}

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

serving() { systemctl is-active --quiet "$service" && { [[ $ROLE == agent ]] || api_ready; }; }

# Without the owner's options, nothing is known to end a k3s that has begun to serve.
started() { if $HAS_OPTIONS; then steadily "$service" serving; else serving; fi; }

stop() { timeout 120 systemctl stop "$service" || fail "$service did not stop on $NODE within 120s. $see_unit"; }

# A first start that ends early can leave etcd data with which k3s never starts again, whatever its options.
# Until the founder's install has finished, no other server joins it and nothing of the owner's is in there.
founding_failed() { $MAY_FOUND && [[ ! -e $own/joined ]] && ! serving; }

changed=$RENEW
if [[ $ROLE == server && ! -d $db/etcd/member/wal ]]; then
  found_or_join
elif founding_failed; then
  found_or_join
  stop
  # The install of an update that was killed goes on by itself, and may have finished meanwhile.
  if [[ ! -e $own/joined ]]; then
    aside=$db-unfinished-$(date +%s)
    say "$NODE never finished founding the cluster, and starts afresh. What it had is in $aside"
    mv "$db" "$aside"
  fi
fi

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
  stop
fi
rm "$own/restart"
since=$(date +%s) deadline=$((SECONDS + JOIN_TIMEOUT))
# This returns the moment that k3s is ready, with no polling. After a failed start, systemd keeps trying.
timeout "$JOIN_TIMEOUT" systemctl start "$service" 2>/dev/null || true
within "$((deadline - SECONDS))" started || fail "k3s $VERSION is not serving on $NODE after ${JOIN_TIMEOUT}s, and the rollout has stopped. Correct the cause, then run pulumi up again. Its journal says:
$(k3s_failures "$service" "$since")"
touch "$own/joined"
