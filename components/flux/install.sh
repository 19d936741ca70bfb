# shellcheck shell=bash
# shellcheck disable=SC2154 # the prelude sets said
# Applies Flux's release manifest and waits for its controllers.
set -euo pipefail
: "${URL:?}" "${SHA256?}" "${KUSTOMIZATION:?}" "${TIMEOUT:?}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fetch "$URL" "$work/install.yaml" "$TIMEOUT" "$SHA256"
printf '%s' "$KUSTOMIZATION" >"$work/kustomization.yaml"
within "$TIMEOUT" quietly timeout "$TIMEOUT" k3s kubectl apply --server-side --force-conflicts --field-manager=coldstart -k "$work" ||
  fail "cannot apply Flux's manifest on $(uname -n) within ${TIMEOUT}s. kubectl says: $said"

running() {
  waiting=$(kc -n flux-system get deployments -o json | jq -r '
    if .items == [] then "all" else [.items[]
      | select(.status.observedGeneration != .metadata.generation
          or ([.status.updatedReplicas, .status.availableReplicas, .status.replicas] | unique) != [.spec.replicas])
      | .metadata.name] | join(", ") end') && [[ -z $waiting ]]
}

waiting=
within "$TIMEOUT" running || fail "these Flux controllers are not running after ${TIMEOUT}s: $waiting
$(kc -n flux-system get pods 2>&1)"
