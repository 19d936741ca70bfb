# shellcheck shell=bash
# Waits until a tier is Ready at the revision that its source holds now.
set -euo pipefail
: "${NAMESPACE:?}" "${SOURCE:?}" "${TIER:?}" "${TIMEOUT:?}"

tier=kustomizations.kustomize.toolkit.fluxcd.io/$TIER

look() { objects=$(kc -n "$NAMESPACE" get "$tier" "gitrepositories.source.toolkit.fluxcd.io/$SOURCE" -o json); }

ready() {
  # A watch: cheaper than polling, and it ends the moment that the tier turns Ready.
  kc -n "$NAMESPACE" wait "$tier" --for=condition=Ready --timeout=10s >/dev/null 2>&1 || true
  look || return 1
  # A retry replaces the reason for a failure with a progress note, so keep the last real one.
  failure=$(jq -r --arg last "$failure" '[.items[0].status.conditions[]? | select(.type == "Ready" and .status == "False") | .message][0] // $last' <<<"$objects")
  jq -e --arg request "$request" '.items[1].status.artifact.revision as $revision | .items[0]
    | .status.observedGeneration == .metadata.generation and .status.lastAppliedRevision == $revision
      and ($request == "" or .status.lastHandledReconcileAt == $request)
      and any(.status.conditions[]?; .type == "Ready" and .status == "True")' <<<"$objects" >/dev/null
}

# What is not Ready inside the tier, in Flux's words.
releases() {
  kc get helmreleases.helm.toolkit.fluxcd.io -A -l "kustomize.toolkit.fluxcd.io/name=$TIER" -o json | jq -r '.items[]
    | "  HelmRelease \(.metadata.namespace)/\(.metadata.name): " + (.status.conditions[]? | select(.type == "Ready" and .status != "True") | .message)'
}

objects='{}' failure='' request=''
within "$TIMEOUT" look || fail "cannot read tier $TIER after ${TIMEOUT}s"
if jq -e '.items[0].spec.suspend' <<<"$objects" >/dev/null; then
  say "tier $TIER is suspended, so it is not waited for; resume it with: flux resume kustomization $TIER"
  exit 0
fi
# A verdict that is already there may be from before this update's variables, so ask for a new one.
if jq -e '.items[0] | (now - (.metadata.creationTimestamp | fromdate)) > 10' <<<"$objects" >/dev/null; then
  request=$(date +%s.%N)
  within "$TIMEOUT" kc -n "$NAMESPACE" annotate "$tier" --overwrite "reconcile.fluxcd.io/requestedAt=$request" >/dev/null ||
    fail "cannot ask Flux to apply tier $TIER within ${TIMEOUT}s. Run pulumi up again when the API answers on $(uname -n)"
fi

within "$TIMEOUT" ready || fail "tier $TIER is not Ready after ${TIMEOUT}s. Flux says: ${failure:-$(
  jq -r '[.items[0].status.conditions[]? | select(.type == "Reconciling" or .type == "Ready") | .message][0] // "nothing yet"' <<<"$objects"
)}
$(releases)"
