# shellcheck shell=bash
# Begins a node's turn: makes sure that the cluster can spare it, then drains it.
# Prints a word that is new on every run, which the rest of the turn follows.
set -euo pipefail
: "${NODE:?}" "${ON_NODE:?}" "${SKIP_DRAIN:?}" "${RESTORING:?}" "${JOIN_TIMEOUT:?}"

spare() {
  local node member down=
  [[ -f /etc/rancher/k3s/k3s.yaml ]] || return 0 # there is no cluster yet
  if ! api_ready; then
    ! $ON_NODE || return 0 # the only server is down, and this turn may repair it
    within "$JOIN_TIMEOUT" api_ready || fail "the API does not answer on $(uname -n), so $NODE was not touched"
  fi
  node=$(node_json "$NODE")
  [[ -n $node ]] || return 0

  member=$(etcd_members | awk -v node="$NODE" '$1 == node { print $2 }')
  if [[ -n $member ]]; then
    member_healthy "$member" || return 0 # it is down already
    within "$JOIN_TIMEOUT" others_healthy "$NODE" ||
      fail "$NODE was not touched, because stopping it could lose quorum while these servers are down: $down. Bring them back, or replace or remove them"
  fi
  is_ready <<<"$node" || return 0
  wait_for_volumes
  if ! $SKIP_DRAIN && (($(kc get nodes -o name | wc -l) > 1)); then drain "$NODE"; fi
}

$RESTORING || spare # a restore has stopped every node already
openssl rand -hex 6
