# shellcheck shell=bash
# Has Flux handle each of the objects now, and waits for it to succeed.
set -euo pipefail
: "${NAMESPACE:?}" "${OBJECTS:?}" "${TIMEOUT:?}"

handled() {
  status=$(kc -n "$NAMESPACE" get "$1" -o json | jq .status) && jq -e --arg request "$request" '
    .lastHandledReconcileAt == $request and any(.conditions[]?; .type == "Ready" and .status == "True")' <<<"$status" >/dev/null
}

for object in $OBJECTS; do
  request=$(date +%s.%N) status='{}'
  within "$TIMEOUT" kc -n "$NAMESPACE" annotate "$object" --overwrite "reconcile.fluxcd.io/requestedAt=$request" >/dev/null ||
    fail "cannot ask Flux to handle ${object#*/} within ${TIMEOUT}s"
  within "$TIMEOUT" handled "$object" ||
    fail "${object#*/} is not Ready after ${TIMEOUT}s. Flux says: $(jq -r '.conditions[]? | select(.type == "Ready") | .message' <<<"$status")"
done
