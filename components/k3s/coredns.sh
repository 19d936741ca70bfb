# shellcheck shell=bash
# shellcheck disable=SC2154 # the prelude sets said
# Runs cluster DNS on more than one node. k3s's manifest sets no replica count, and
# k3s patches only the fields that its manifest sets, so this outlasts restarts and upgrades.
set -euo pipefail
: "${REPLICAS:?}" "${JOIN_TIMEOUT:?}"

# The nodes that CoreDNS tolerates, now or once they are Ready and uncordoned. It does not
# double up on a node, so a further replica would stay Pending and use up the budget.
eligible_nodes() {
  kc get nodes -o json | jq -e '[.items[] | select(all(.spec.taints[]?;
    .effect == "PreferNoSchedule" or .key == "CriticalAddonsOnly"
    or (.key == "node-role.kubernetes.io/control-plane" and .effect == "NoSchedule")
    or (.key | test("^node\\.(kubernetes|cilium)\\.io/"))))] | [length, 1] | max'
}

# With maxUnavailable, the only replica of a small cluster can still be evicted.
budget='apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: coredns, namespace: kube-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {k8s-app: kube-dns}}'

configure() {
  local nodes
  nodes=$(eligible_nodes) &&
    kc -n kube-system scale deployment coredns --replicas="$((nodes < REPLICAS ? nodes : REPLICAS))" &&
    kc apply --server-side --force-conflicts --field-manager=coldstart -f - <<<"$budget"
}

within "$JOIN_TIMEOUT" quietly configure ||
  fail "cannot scale CoreDNS within ${JOIN_TIMEOUT}s. k3s creates its Deployment; see kubectl -n kube-system describe addon coredns. kubectl says: $said"
