# shellcheck shell=bash
# Waits until every node is Ready and runs a ready Cilium agent that dials the VIP. It changes nothing.
set -euo pipefail
: "${NODES:?}" "${MAY_BE_OFF?}" "${VIP:?}" "${URL:?}" "${TIMEOUT:?}"

# Asks through the VIP, which the steps after this one depend on.
get() { kc --server "$URL" get "$@" -o json 2>/dev/null; }

healthy() {
  local nodes pods
  faults="the API does not answer on $VIP"
  nodes=$(get nodes) && pods=$(get -n kube-system pods -l k8s-app=cilium) || return 1
  faults=$(printf '%s\n%s\n' "$nodes" "$pods" | jq -rs --arg names "$NODES" --arg spared "$MAY_BE_OFF" --arg vip "$VIP" '
    def ready: any(.status.conditions[]?; .type == "Ready" and .status == "True");
    def host: [.spec.containers[] | select(.name == "cilium-agent") | .env[]? | select(.name == "KUBERNETES_SERVICE_HOST") | .value][0];
    .[0].items as $nodes | .[1].items as $pods
    | $names | split("\n")[] as $name
    | ($nodes | map(select(.metadata.name == $name))[0]) as $node
    | ($pods | map(select(.spec.nodeName == $name))[0]) as $pod
    | if $node == null then "\($name) has not joined"
      elif ($name | IN($spared | split("\n")[])) and any($node.status.conditions[]?; .type == "Ready" and .status == "Unknown") then empty
      elif $pod == null then "\($name) has no Cilium agent"
      elif ($pod | host) != $vip then "the Cilium agent on \($name) has KUBERNETES_SERVICE_HOST=\($pod | host), not the VIP \($vip)"
      elif ($pod | ready | not) then "the Cilium agent on \($name) is not ready: "
        + ([$pod.status | (.initContainerStatuses, .containerStatuses)[]? | .state.waiting | .reason, .message | values] | join(" "))
      elif ($node | ready | not) then "\($name) is not Ready"
      else empty end') && [[ -z $faults ]]
}

faults=
within "$TIMEOUT" healthy || fail "the cluster's network is not healthy after ${TIMEOUT}s:
$(head -n 20 <<<"$faults")"
