# shellcheck shell=bash
# shellcheck disable=SC2154 # the prelude sets said
# Applies the Gateway API's CRDs and waits until they are served.
set -euo pipefail
: "${URL:?}" "${SHA256?}" "${TIMEOUT:?}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fetch "$URL" "$work/crds.yaml" "$TIMEOUT" "$SHA256"

# Server-side, because some are too large for the last-applied annotation.
within "$TIMEOUT" quietly timeout "$TIMEOUT" k3s kubectl apply --server-side --force-conflicts --field-manager=coldstart -f "$work/crds.yaml" -o name ||
  fail "cannot apply the Gateway API's CRDs on $(uname -n) within ${TIMEOUT}s. kubectl says: $said"
mapfile -t crds < <(grep '^customresourcedefinition' <<<"$said")
((${#crds[@]} > 0)) || fail "$URL holds no CRD"

established() {
  kc get "${crds[@]}" -o json | jq -e 'all((.items // [.])[]; any(.status.conditions[]?; .type == "Established" and .status == "True"))' >/dev/null
}
within "$TIMEOUT" established || fail "the Gateway API's CRDs are not established after ${TIMEOUT}s"
