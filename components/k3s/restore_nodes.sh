# shellcheck shell=bash
# Forgets the machines that the snapshot knew and that have since been replaced or
# removed, whose names would otherwise be refused. Prints those names.
set -euo pipefail
: "${SELF:?}" "${GENERATIONS:?}" "${JOIN_TIMEOUT:?}"

list() {
  known=$(kc get nodes -o json | jq -r '.items[].metadata | "\(.name) \(.annotations["coldstart.dev/generation"])"')
}

# The password goes last: this server's own kubelet is waiting for that.
forget() {
  { [[ $1 == "$SELF" ]] || kc delete node "$1" --ignore-not-found --timeout=15s; } >/dev/null 2>&1 &&
    kc -n kube-system delete secret "$1.node-password.k3s" --ignore-not-found >/dev/null 2>&1
}

known=
within "$JOIN_TIMEOUT" list || fail "cannot list the snapshot's nodes within ${JOIN_TIMEOUT}s"
while read -r name generation; do
  if [[ -z $name ]] || grep -qxF "$name $generation" <<<"$GENERATIONS"; then continue; fi
  say "forgetting the snapshot's $name"
  within "$JOIN_TIMEOUT" forget "$name" </dev/null || fail "cannot delete the Node $name and its password within ${JOIN_TIMEOUT}s"
  echo "$name"
done <<<"$known"
