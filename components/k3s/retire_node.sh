# shellcheck shell=bash
# shellcheck disable=SC2154 # cluster.sh sets the lower-case variables
# Takes one node out of Longhorn, etcd and Kubernetes, from a server that stays. Its VM may be
# deleted once this succeeds, so every "gone" below is an answer from the cluster, never its silence.
set -euo pipefail
: "${NODE:?}" "${LEAVING:?}" "${ONLY_DEAD:?}" "${SKIP_DRAIN:?}" "${JOIN_TIMEOUT:?}" "${VOLUMES_TIMEOUT:?}"

mapfile -t leaving <<<"$LEAVING"

must_look_up() {
  within "$query_timeout" look_up "$1" ||
    fail "$NODE stays, because etcd or the API on $(uname -n) does not say whether $1 is a member. Read journalctl -u k3s there, then run pulumi up again"
}

not_ready() { look_up "$1" && ! is_ready <<<"$node"; }

# is_alive NODE. A silent member is dead only if its kubelet is silent too, and a Node stays Ready for up to a minute after that.
is_alive() {
  must_look_up "$1"
  if [[ -n $member_name ]]; then
    ! member_running "$member_address" || return 0
    within 120 not_ready "$1" || must_look_up "$1"
  fi
  is_ready <<<"$node" && jq -e '.metadata.annotations["etcd.k3s.cattle.io/removed-node-name"] == null' <<<"$node" >/dev/null
}

# A copy is not trusted to a server that is only not known to be dead.
surely_runs() { is_alive "$1" && { [[ -z $member_name ]] || member_running "$member_address"; }; }

keeps_majority() { others_healthy "$NODE" || $majority; }

# Losing a running member costs a vote, so all the others must be healthy. One that seems stopped may still be voting.
require_quorum() {
  local check=(others_healthy "$NODE")
  [[ -n $member_name ]] || return 0
  if ! is_ready <<<"$node" && ! member_running "$member_address"; then
    check=(keeps_majority)
    within "$query_timeout" others_healthy "${leaving[@]}" ||
      fail "$NODE stays, because these servers are to stay and are down: $down. Bring them back, or replace or remove them in the same update"
  fi
  within "$query_timeout" "${check[@]}" ||
    fail "$NODE stays, because removing it could lose quorum while these servers are down: $down. Bring them back, or replace or remove them first"
}

# replicas_elsewhere EVICTING sets `stranded` to the volumes that still need NODE: those with no healthy replica
# outside `lost`, and during an eviction also those with fewer than they ask for and than there is room for.
replicas_elsewhere() {
  stranded=$(longhorn get volumes.longhorn.io,replicas.longhorn.io,nodes.longhorn.io -o json |
    jq -enr --arg node "$NODE" --arg lost "${lost[*]}" --argjson evicting "$1" 'inputs
      | def all_of($kind): [.items[] | select(.kind == $kind)];
      ($lost | split(" ")) as $lost
      | (all_of("Node") | map(select((.metadata.name | IN($lost[]) | not)
          and all(.status.conditions[]?; .type != "Ready" or .status == "True")))) as $staying
      | all_of("Replica") as $replicas
      | [all_of("Volume")[] | .metadata.name as $volume | (.spec.diskSelector // []) as $tags
        | ($replicas | map(select(.spec.volumeName == $volume and (.spec.healthyAt // "") != ""))) as $written
        | select(any($written[]; .spec.nodeID == $node))
        | ($staying | map(select(.spec.allowScheduling and any(.spec.disks[]?; .allowScheduling and $tags - (.tags // []) == []))) | length) as $room
        | ($written | map(select((.spec.failedAt // "") == "" and (.spec.nodeID | IN($staying[].metadata.name)))) | length) as $safe
        | select($safe < 1 or ($evicting and $safe < ([.spec.numberOfReplicas, $room] | min)))
        | $volume + (.status.kubernetesStatus | if .pvcName then " (\(.namespace)/\(.pvcName))" else "" end)]
      | join(", ")') && [[ -z $stranded ]]
}

# require_replicas SECONDS EVICTING
require_replicas() {
  local stranded=
  within "$1" replicas_elsewhere "$2" && return 0
  [[ -n $stranded ]] || fail "$NODE stays, because Longhorn's replicas cannot be listed on $(uname -n). Run pulumi up again when the API answers"
  fail "$NODE stays, because these Longhorn volumes need the replicas that it holds: $stranded. Bring it back if it is down, make room on other nodes, or delete the volumes on purpose"
}

# k3s removes a voter only through its Node, by the name and address in these annotations.
# A server that was promoted and never registered has no Node, so it is given one.
request_removal() {
  local metadata
  metadata=$(jq -cn --arg node "$NODE" --arg name "$member_name" --arg address "$member_address" --arg request "$removal_request" '{
    name: $node, labels: {"node-role.kubernetes.io/etcd": "true"},
    annotations: {"etcd.k3s.cattle.io/node-name": $name, "etcd.k3s.cattle.io/node-address": $address, ($request): "true"}}')
  if [[ -n $node ]]; then
    kc patch node "$NODE" --type merge -p "{\"metadata\":$metadata}"
  else
    kc create -f - <<<"{\"apiVersion\":\"v1\",\"kind\":\"Node\",\"metadata\":$metadata}"
  fi >/dev/null
}

# k3s drops a request that etcd has refused, so each try makes it again.
leave_etcd() {
  look_up "$NODE" 2>/dev/null || return 1
  [[ -n $member_name ]] || return 0
  request_removal
  return 1
}

# A member with no name may be NODE, unless NODE has a Node. k3s drops it after five minutes.
no_unnamed_member() { look_up "$NODE" && [[ -n $node$member_name || $members != *"$unnamed "* ]]; }

forget_node() {
  kc delete node "$NODE" --ignore-not-found --timeout=15s >/dev/null 2>&1
  look_up "$NODE" && [[ -z $node$member_name ]]
}

# Its successor has the same name and a new password.
forget_password() { kc -n kube-system delete secret "$NODE.node-password.k3s" --ignore-not-found >/dev/null; }

put_back_to_work() {
  local undone=true
  within "$query_timeout" withdraw_removal "$NODE" || undone=false
  within "$query_timeout" uncordon "$NODE" || undone=false
  ! $storage || within "$query_timeout" undo_eviction "$NODE" || undone=false
  $undone || say "$NODE may still be cordoned or evicting. Run pulumi up again, with or without its removal"
}

within "$JOIN_TIMEOUT" api_ready ||
  fail "$NODE stays, because the API does not answer on $(uname -n). Start the servers that are down. If most are lost, restore a snapshot: see docs/recovery.md"

alive=false working=false storage=false
if is_alive "$NODE"; then
  ! $ONLY_DEAD || exit 0
  alive=true
fi
if $alive && is_ready <<<"$node"; then working=true; fi
if has_longhorn; then storage=true; fi

# A working node hands its replicas to nodes that stay. A dead one cannot, so a
# copy on a running node that leaves later counts too: that node's own departure moves it.
lost=("$NODE")
if $storage; then
  for name in "${leaving[@]}"; do
    [[ -z $name || $name == "$NODE" ]] || if $working || ! surely_runs "$name"; then lost+=("$name"); fi
  done
fi

within "$JOIN_TIMEOUT" no_unnamed_member ||
  fail "$NODE stays, because etcd has a member that never started, which may be $NODE. k3s drops it after five minutes; run pulumi up again then"
require_quorum

say "taking $NODE out of the cluster"
trap put_back_to_work EXIT
if $working; then
  if $storage; then
    within "$query_timeout" start_eviction "$NODE" || fail "$NODE stays, because Longhorn does not accept its eviction. Check the pods in longhorn-system, then run pulumi up again"
    require_replicas "$VOLUMES_TIMEOUT" true
  fi
  $SKIP_DRAIN || drain "$NODE"
fi

# Moving replicas and pods can take an hour, so the checks are made again.
! $storage || require_replicas "$query_timeout" false
must_look_up "$NODE"
if [[ -n $member_name ]]; then
  ! $alive || hand_over_vip "$NODE" "${leaving[@]}"
  require_quorum
  within "$JOIN_TIMEOUT" leave_etcd ||
    fail "$NODE is still an etcd member after ${JOIN_TIMEOUT}s, so its VM was kept. Read journalctl -u k3s on the other servers, then run pulumi up again"
fi
trap - EXIT

within "$JOIN_TIMEOUT" forget_node ||
  fail "the Node $NODE is not gone after ${JOIN_TIMEOUT}s, so its VM was kept. See kubectl describe node $NODE, then run pulumi up again"
within "$query_timeout" forget_password || fail "cannot delete the Secret $NODE.node-password.k3s, so the VM of $NODE was kept. Run pulumi up again"
! $storage || within 60 quietly forget_storage "$NODE" || say "Longhorn still lists $NODE; delete it in Longhorn before a node of that name joins"
