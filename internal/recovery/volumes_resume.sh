# shellcheck shell=bash
# Starts the workloads that were stopped for these claims, in this attempt or an earlier one.
set -euo pipefail
: "${CLAIMS:?}"

namespaces=$(cut -d/ -f1 <<<"$CLAIMS" | sort -u)
for namespace in $namespaces; do
  stopped=$(within 60 kc -n "$namespace" get deployments,statefulsets -o json | jq -r '.items[]
    | "\(.kind)/\(.metadata.name) \(.metadata.annotations["coldstart.dev/replicas"] // empty | tonumber)"')
  while read -r object replicas; do
    [[ -n $object ]] || continue
    within 60 kc -n "$namespace" patch "$object" --type merge -p "{\"metadata\":{\"annotations\":{\"coldstart.dev/replicas\":null}},\"spec\":{\"replicas\":$replicas}}"
  done <<<"$stopped"
  # Keycloak has the replaced database in its caches.
  [[ $namespace != keycloak ]] || within 60 kc -n keycloak delete pods -l app=keycloak --wait=false
done
