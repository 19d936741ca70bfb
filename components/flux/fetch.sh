# shellcheck shell=bash
# Has Flux fetch the branch now, and prints the revision that it got.
set -euo pipefail
: "${NAMESPACE:?}" "${SOURCE:?}" "${TIMEOUT:?}"

source=(-n "$NAMESPACE" gitrepositories.source.toolkit.fluxcd.io "$SOURCE")
request=$(date +%s.%N)
within "$TIMEOUT" kc annotate "${source[@]}" --overwrite "reconcile.fluxcd.io/requestedAt=$request" >/dev/null ||
  fail "cannot ask Flux to fetch the repository within ${TIMEOUT}s. Run pulumi up again when the API answers on $(uname -n)"

fetched() {
  object=$(kc get "${source[@]}" -o json) &&
    jq -e --arg request "$request" '.status.lastHandledReconcileAt == $request and .status.observedGeneration == .metadata.generation
      and any(.status.conditions[]?; .type == "Ready" and .status == "True")' <<<"$object" >/dev/null
}

object='{}'
within "$TIMEOUT" fetched || fail "Flux has not fetched the repository after ${TIMEOUT}s; check git.url, git.branch, git.knownHosts and the deploy key. Flux says: $(
  jq -r '[.status.conditions[]? | select(.type == "Ready") | .message][0] // "nothing yet"' <<<"$object"
)"
jq -r .status.artifact.revision <<<"$object"
