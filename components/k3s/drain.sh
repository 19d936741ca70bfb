# shellcheck shell=bash
# shellcheck disable=SC2154 # cluster.sh sets the lower-case variables
# Begins a node's rollout: makes sure that the cluster can spare it, drains it, and moves the VIP off it.
# Prints a word that is new on every run, which the rest of the rollout follows.
set -euo pipefail
: "${NODE:?}" "${ON_NODE:?}" "${SKIP_DRAIN:?}" "${RESTORING:?}" "${FOUNDING:?}" "${OUTAGE:?}" "${JOIN_TIMEOUT:?}"

list_nodes() { nodes=$(kc get nodes -o name); }

# A healthy member waits for all the others. One that is not may need this rollout, and so may the next. It could
# also be voting behind a silent port, so the healthy members must keep the quorum without it.
can_spare() { others_healthy "$NODE" || { $majority && ! member_running "$member_address"; }; }

require_quorum() {
  [[ -z $member_name ]] || within "$JOIN_TIMEOUT" can_spare ||
    fail "$NODE was not restarted, because stopping it could lose quorum while these servers are down: $down. Bring them back, or replace or remove them"
}

prepare_to_stop() {
  local nodes silent
  silent="$NODE was not touched, because etcd or the API does not answer on $(uname -n). Read journalctl -u k3s there, then run pulumi up again"
  [[ -f /etc/rancher/k3s/k3s.yaml ]] ||
    fail "$NODE was not touched, because $(uname -n) has not joined the cluster, and cannot say what it can spare. Start a server that has, then run pulumi up again"
  if $ON_NODE && ! within "$query_timeout" api_ready; then
    # No other server can be asked, and this rollout may repair this one. Its etcd may still be voting.
    ! find_member "$NODE" || require_quorum
    return 0
  fi
  within "$JOIN_TIMEOUT" api_ready || fail "$silent"
  within "$query_timeout" look_up "$NODE" || fail "$silent"

  require_quorum
  if is_ready <<<"$node"; then
    wait_for_volumes
    within "$query_timeout" list_nodes || fail "$silent"
    if ! $SKIP_DRAIN && [[ $nodes == *$'\n'* ]]; then drain "$NODE"; fi
    # Another server may have stopped during those waits.
    if ! (require_quorum); then
      within "$query_timeout" uncordon "$NODE"
      exit 1
    fi
  fi
  [[ -z $member_name ]] || hand_over_vip "$NODE"
}

# In an outage this runs on each server, and they then restart together. One that comes back by itself stops them all.
require_outage() {
  ! within "$query_timeout" steadily k3s api_ready ||
    fail "no server was touched, because $NODE is serving again, and did not when this update began. Run pulumi up again"
}

if $OUTAGE; then
  require_outage
elif ! $RESTORING && ! $FOUNDING; then # A restore has stopped every node already, and a new cluster has nothing to spare.
  prepare_to_stop
fi
openssl rand -hex 6
