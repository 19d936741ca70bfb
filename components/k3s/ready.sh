# shellcheck shell=bash
# shellcheck disable=SC2154 # cluster.sh sets the lower-case variables
# Ends a node's rollout: waits until it is back, gives it its labels, taints and disks, and uncordons it.
set -euo pipefail
: "${NODE:?}" "${ROLE:?}" "${VERSION:?}" "${LABELS?}" "${TAINTS?}" "${DISKS:?}" "${INCARNATION?}" "${INVENTORY:?}" "${RESTORING:?}" "${JOIN_TIMEOUT:?}"
# NEWCOMER: it held no replicas, so none can be rebuilding because of it.
: "${NEWCOMER:=false}"

# Volumes may take 70% of a file system that the system or etcd is on. Longhorn promises twice what is not reserved.
disks=$(jq -c --argjson machine "$INVENTORY" 'map(.storageReserved = (($machine.disks[.path].systemBytes // 0) * (1 - 0.7 / 2) | ceil))' <<<"$DISKS")

registered() { node=$(node_json "$NODE" 2>/dev/null) && [[ $(jq -r .status.nodeInfo.kubeletVersion <<<"$node") == "$VERSION" ]]; }

voting() { find_member "$NODE" && [[ $member_kind == voter ]] && member_healthy "$member_address"; }

# k3s applies labels and taints only when a node first registers. An annotation
# lists those set here, so that one dropped from the stack is removed and no other is.
describe_node() {
  local patch
  patch=$(jq -c --arg labels "$LABELS" --arg taints "$TAINTS" --arg disks "$disks" --arg incarnation "$INCARNATION" '
    def lines: split("\n") | map(select(. != ""));
    def id: .key + ":" + .effect;
    (.metadata.annotations["coldstart.dev/managed"] // "{}" | fromjson) as $before
    | ($labels | lines | map(capture("(?<key>[^=]+)=(?<value>.*)")) | from_entries) as $labels
    | ($taints | lines | map(capture("(?<key>[^=:]+)=?(?<value>[^:]*):(?<effect>.+)"))) as $taints
    | (($before.taints // []) + ($taints | map(id))) as $ours
    | {metadata: {
        resourceVersion: .metadata.resourceVersion,
        labels: (($before.labels // [] | map({key: ., value: null}) | from_entries) + $labels
          + {"node.longhorn.io/create-default-disk": (if $disks == "[]" then "false" else "config" end)}),
        annotations: {
          "node.longhorn.io/default-disks-config": $disks,
          "coldstart.dev/incarnation": $incarnation,
          "coldstart.dev/managed": ({labels: ($labels | keys), taints: ($taints | map(id))} | tojson)}},
       spec: {taints: ((.spec.taints // [] | map(select(id as $id | any($ours[]; . == $id) | not))) + $taints)}}' <<<"$node") &&
    refusal=$(kc patch node "$NODE" --type merge -p "$patch" 2>&1) && return 0
  node=$(node_json "$NODE") # It may have changed since it was read.
  return 1
}

find_cni() { cni=$(kc -n kube-system get daemonset cilium --ignore-not-found -o name); }

refusal='' cni=''
silent="the API stopped answering on $(uname -n) during the work on $NODE. Run pulumi up again when it is back"
within "$JOIN_TIMEOUT" registered || fail "$NODE has not registered as $VERSION after ${JOIN_TIMEOUT}s. Start it if it is off, or read the k3s journal there, then run pulumi up again"
[[ $ROLE == agent ]] || within "$JOIN_TIMEOUT" voting || fail "$NODE is not a healthy etcd voter after ${JOIN_TIMEOUT}s. Read journalctl -u k3s there, then run pulumi up again"
within "$query_timeout" describe_node || fail "cannot give $NODE its labels and taints. Check them in the stack file: $refusal"
[[ $node != *"$cordon_mark"* ]] || within "$query_timeout" uncordon "$NODE" || fail "$silent"

! $RESTORING || exit 0 # Cilium and Longhorn may need the nodes that are yet to join.

# Nodes are not Ready until the CNI runs, which on a cold build comes later.
within "$query_timeout" find_cni || fail "$silent"
[[ -n $cni ]] || exit 0
within "$JOIN_TIMEOUT" node_ready "$NODE" || fail "$NODE is not Ready after ${JOIN_TIMEOUT}s, and no further node was touched. See kubectl describe node $NODE, then run pulumi up again"
if has_longhorn; then
  within "$JOIN_TIMEOUT" quietly add_disks "$NODE" || fail "cannot give Longhorn the disks of $NODE. Check the pods in longhorn-system, then run pulumi up again: $said"
  $NEWCOMER || wait_for_volumes
fi
