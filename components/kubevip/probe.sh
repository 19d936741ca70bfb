# shellcheck shell=bash
# Waits until kube-vip runs as its manifest says, and this cluster's API answers on the VIP. It changes nothing.
set -euo pipefail
: "${VIP:?}" "${URL:?}" "${DIGEST:?}" "${INTERFACE?}" "${TIMEOUT:?}"

# With this cluster's CA and credentials, so that another machine on the address does not pass.
answers() { answer=$(k3s kubectl --server "$URL" --request-timeout=2s get --raw /readyz 2>&1); }

# k3s reads a changed manifest up to 15 s later, and until then the old pods answer. This sets `behind` to what is not yet
# as the manifest says. No node is Ready before the CNI runs, so it leaves out only the servers whose kubelet is silent.
rolled_out() {
  local objects nodes
  objects=$(kc -n kube-system get daemonsets,controllerrevisions,pods -l app.kubernetes.io/name=kube-vip -o json) &&
    nodes=$(kc get nodes -l node-role.kubernetes.io/control-plane -o json) || return 1
  behind=$(printf '%s\n%s\n' "$objects" "$nodes" | jq -rs --arg digest "$DIGEST" '
    def ready($status): any(.status.conditions[]?; .type == "Ready" and .status == $status);
    def hash: .metadata.labels["controller-revision-hash"];
    (.[0].items | group_by(.kind) | map({key: .[0].kind, value: .}) | from_entries) as $all
    | ($all.ControllerRevision // [] | max_by(.revision) | hash) as $newest
    | if $all.DaemonSet[0] | .metadata.annotations["coldstart.dev/manifest"] != $digest or .status.observedGeneration != .metadata.generation
      then "its DaemonSet"
      else [.[1].items[] | select(ready("Unknown") | not) | .metadata.name]
        - [$all.Pod[]? | select(hash == $newest and .metadata.deletionTimestamp == null and ready("True")) | .spec.nodeName]
        | map("its pod on " + .) | join(", ") end') && [[ -z $behind ]]
}

# The VIP must still answer once the last old pod has gone.
settled() { answers && rolled_out && answers; }

interface_missing() { [[ -n $INTERFACE ]] && ! ip link show dev "$INTERFACE" >/dev/null 2>&1; }

cause() {
  local pods stuck holder
  if interface_missing; then
    echo "kubeVip.interface is $INTERFACE, which this server does not have; remove the setting to have it detected"
    return
  fi
  if [[ $answer == *x509* ]]; then
    echo "another machine has that address, or the API's certificate does not name it"
    return
  fi
  if ! pods=$(kc -n kube-system get pods -l app.kubernetes.io/name=kube-vip -o json); then
    echo "this server's own API does not answer either; read journalctl -u k3s"
    return
  fi
  stuck=$(jq -r '[.items[] | select(all(.status.containerStatuses[]?; .ready | not))
    | "\(.spec.nodeName): " + ([.status.containerStatuses[]? | (.state, .lastState)[]? | .reason, .message | values] | join(" ") | .[:400])]
    | join("; ")' <<<"$pods")
  holder=$(kc -n kube-system get lease plndr-cp-lock --ignore-not-found -o 'jsonpath={.spec.holderIdentity}')
  if jq -e '.items == []' <<<"$pods" >/dev/null; then
    echo "k3s has started no kube-vip pod; look for kube-vip.yaml in journalctl -u k3s"
  elif [[ -n $stuck ]]; then
    echo "kube-vip is not running ($stuck); check versions.kubeVip and that the servers can pull its image. If it has started, read kubectl -n kube-system logs daemonset/kube-vip"
  elif [[ -n $behind ]]; then
    echo "k3s has not applied the manifest, or a server that is down holds the pods back; look for kube-vip.yaml in journalctl -u k3s, and see kubectl get nodes"
  elif [[ -z $holder ]]; then
    echo "kube-vip runs but holds no lease; read kubectl -n kube-system logs daemonset/kube-vip"
  else
    echo "$holder holds kube-vip's lease but its announcements do not arrive; the VIP must share the servers' L2 segment, with no IP filter in Proxmox's firewall"
  fi
}

answer='' behind=''
if ! within "$TIMEOUT" settled; then
  answers || fail "the VIP $VIP did not answer within ${TIMEOUT}s. Likely cause: $(cause)"
  fail "the VIP $VIP answers, but after ${TIMEOUT}s kube-vip is not up to date and ready: ${behind:-its pods cannot be listed}. Likely cause: $(cause)"
fi
# A pod that is about to fail on its interface counts as ready for a moment.
! interface_missing || fail "kube-vip cannot announce the VIP $VIP from now on: $(cause)"
