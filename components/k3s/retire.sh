# shellcheck shell=bash
# Takes nodes out of Longhorn, etcd and Kubernetes, from a server that stays.
# Prints "NAME GENERATION" for each one that has left.
set -euo pipefail
: "${REPLACED?}" "${REMOVED?}" "${ONLY_DEAD:?}" "${SKIP_DRAIN:?}" "${JOIN_TIMEOUT:?}" "${VOLUMES_TIMEOUT:?}"

[[ -n $REPLACED$REMOVED && -f /etc/rancher/k3s/k3s.yaml ]] || exit 0
within "$JOIN_TIMEOUT" api_ready ||
  fail "the API does not answer on $(uname -n), so no node was removed. If most servers are lost, restore a snapshot: see docs/recovery.md"

member_address() { etcd_members | awk -v node="$1" '$1 == node { print $2 }'; }

# A Node stays Ready for a while after its machine dies, but etcd knows at once.
alive() {
  local address
  address=$(member_address "$1")
  node_ready "$1" && { [[ -z $address ]] || member_healthy "$address"; }
}

declare -A generation
dead=() live=()
while read -r name number; do
  [[ -n $name ]] || continue
  generation[$name]=$number
  if alive "$name" </dev/null; then live+=("$name"); else dead+=("$name"); fi
done <<<"$REPLACED"
((${#live[@]} < 2)) || fail "${live[*]} are all running, and would be replaced at once. Raise one node's generation at a time"
while read -r name number; do
  [[ -n $name ]] || continue
  generation[$name]=$number
  if ! alive "$name" </dev/null; then dead+=("$name"); elif ! $ONLY_DEAD; then live+=("$name"); fi
done <<<"$REMOVED"
leaving=("${dead[@]}" "${live[@]}")
((${#leaving[@]} > 0)) || exit 0

down=
within 30 others_healthy "${leaving[@]}" ||
  fail "nothing was removed, because these servers are to stay and are down: $down. Bring them back, or replace or remove them in the same update"

# Sets `stranded` to the volumes that still need NODE: those with fewer healthy
# replicas on staying nodes than they ask for and than there is room for.
replicas_elsewhere() {
  stranded=$(longhorn get volumes.longhorn.io,replicas.longhorn.io,nodes.longhorn.io -o json |
    jq -r --arg node "$1" --arg leaving "${leaving[*]}" --argjson alive "$2" '
      def all_of($kind): [.items[] | select(.kind == $kind)];
      ($leaving | split(" ")) as $leaving
      | (all_of("Node") | map(select((.metadata.name | IN($leaving[]) | not)
          and all(.status.conditions[]?; .type != "Ready" or .status == "True")))) as $staying
      | all_of("Replica") as $replicas
      | [all_of("Volume")[] | .metadata.name as $volume | (.spec.diskSelector // []) as $tags
        | ($replicas | map(select(.spec.volumeName == $volume and (.spec.healthyAt // "") != ""))) as $written
        | select(any($written[]; .spec.nodeID == $node))
        | ($staying | map(select(.spec.allowScheduling and any(.spec.disks[]?; .allowScheduling and $tags - (.tags // []) == []))) | length) as $room
        | ($written | map(select((.spec.failedAt // "") == "" and (.spec.nodeID | IN($staying[].metadata.name)))) | length) as $safe
        | select($safe < 1 or ($alive and $safe < ([.spec.numberOfReplicas, $room] | min)))
        | $volume + (.status.kubernetesStatus | if .pvcName then " (\(.namespace)/\(.pvcName))" else "" end)]
      | join(", ")') && [[ -z $stranded ]]
}

evict() {
  [[ -z $(longhorn get nodes.longhorn.io "$1" --ignore-not-found -o name) ]] ||
    longhorn patch nodes.longhorn.io "$1" --type merge -p "{\"spec\":{\"evictionRequested\":$2,\"allowScheduling\":$3}}" >/dev/null
}

# Until a node has left etcd, a failure puts it back to work.
evicting=
trap '[[ -z $evicting ]] || evict "$evicting" false true' EXIT

# move_replicas NODE ALIVE
move_replicas() {
  local stranded='' patience=0
  if $2; then
    patience=$VOLUMES_TIMEOUT evicting=$1
    evict "$1" true false
  fi
  within "$patience" replicas_elsewhere "$1" "$2" ||
    fail "$1 stays, because these Longhorn volumes need the replicas that it holds: $stranded. Bring it back if it is down, make room on other nodes, or delete the volumes on purpose"
}

left_etcd() {
  local address
  address=$(member_address "$1") && [[ -z $address ]]
}

forget_storage() {
  longhorn delete replicas.longhorn.io -l "longhornnode=$1" --wait=false >/dev/null 2>&1 &&
    longhorn delete nodes.longhorn.io "$1" --ignore-not-found --wait=false >/dev/null 2>&1
}

forget_node() { kc delete node "$1" --ignore-not-found --timeout=15s >/dev/null 2>&1; }

# retire NODE ALIVE
retire() {
  say "taking $1 out of the cluster"
  if has_longhorn; then move_replicas "$1" "$2"; fi
  if $2 && ! $SKIP_DRAIN; then drain "$1"; fi
  evicting=
  if ! left_etcd "$1"; then
    kc annotate node "$1" --overwrite etcd.k3s.cattle.io/remove=true >/dev/null || say "$1 is in etcd but has no Node; waiting for k3s to drop it"
    within "$JOIN_TIMEOUT" left_etcd "$1" || fail "$1 is still an etcd member after ${JOIN_TIMEOUT}s, so its VM was kept"
  fi
  within "$JOIN_TIMEOUT" forget_node "$1" || fail "cannot delete the Node $1 within ${JOIN_TIMEOUT}s"
  # Its successor has the same name and a new password.
  kc -n kube-system delete secret "$1.node-password.k3s" --ignore-not-found >/dev/null
  if has_longhorn; then
    evict "$1" false false || true
    within 60 forget_storage "$1" || say "Longhorn still lists $1; delete it in Longhorn before a node of that name joins"
  fi
  echo "$1 ${generation[$1]}"
}

for name in "${dead[@]}"; do retire "$name" false; done
for name in "${live[@]}"; do retire "$name" true; done
