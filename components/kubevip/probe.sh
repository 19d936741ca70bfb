# shellcheck shell=bash
# Waits until this cluster's API answers on the VIP. It changes nothing.
set -euo pipefail
: "${VIP:?}" "${URL:?}" "${INTERFACE?}" "${TIMEOUT:?}"

# With this cluster's CA and credentials, so that another machine on the address does not pass.
answers() { answer=$(k3s kubectl --server "$URL" --request-timeout=2s get --raw /readyz 2>&1); }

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
    echo "kube-vip is not running ($stuck); check versions.kubeVip and that the servers can pull its image, and read kubectl -n kube-system logs daemonset/kube-vip"
  elif [[ -z $holder ]]; then
    echo "kube-vip runs but holds no lease; read kubectl -n kube-system logs daemonset/kube-vip"
  else
    echo "$holder holds kube-vip's lease but its announcements do not arrive; the VIP must share the servers' L2 segment, with no IP filter in Proxmox's firewall"
  fi
}

answer=
within "$TIMEOUT" answers || fail "the VIP $VIP did not answer within ${TIMEOUT}s. Likely cause: $(cause)"
# On a running cluster, the pods from before the edit may be what answers.
! interface_missing || fail "kube-vip cannot announce the VIP $VIP from now on: $(cause)"
